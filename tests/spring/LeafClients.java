import static org.springframework.http.MediaType.APPLICATION_JSON;

import com.fasterxml.jackson.databind.JsonNode;
import java.net.URI;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestClientResponseException;
import org.springframework.web.client.RestTemplate;
import org.springframework.web.reactive.function.client.WebClient;
import org.springframework.web.reactive.function.client.WebClientResponseException;

/**
 * Calls Leaf's routes as a Spring application does. tests/it/spring.rs runs it.
 *
 * <p>Each argument is a client, a type and a URL, with spaces between them. For each it prints one
 * line: the value that the client read, or how the call failed.
 */
public final class LeafClients {
  private static final RestTemplate TEMPLATE = new RestTemplate();
  private static final RestClient REST = RestClient.create();
  private static final WebClient WEB = WebClient.create();

  private LeafClients() {}

  /** The tests run this. */
  public static void main(String[] calls) {
    for (String call : calls) {
      String[] words = call.split(" ");
      // Given a String, Spring would turn a doubled slash into one before it sends the path.
      URI url = URI.create(words[2]);
      Function<URI, Object> client = client(words[0] + " " + words[1]);
      System.out.println(outcome(() -> client.apply(url)));
    }
  }

  /**
   * RestTemplate asks for JSON by itself when it reads a Long. The other two do not, so Leaf
   * answers them in plain text, from which they cannot read one. Their users must set Accept.
   */
  private static Function<URI, Object> client(String name) {
    return switch (name) {
      case "RestTemplate Long" -> url -> TEMPLATE.getForObject(url, Long.class);
      case "RestTemplate String" -> url -> TEMPLATE.getForObject(url, String.class);
      case "RestClient Long" ->
          url -> REST.get().uri(url).accept(APPLICATION_JSON).retrieve().body(Long.class);
      case "RestClient String" -> url -> REST.get().uri(url).retrieve().body(String.class);
      case "WebClient Long" ->
          url ->
              WEB.get().uri(url).accept(APPLICATION_JSON).retrieve().bodyToMono(Long.class).block();
      case "WebClient String" ->
          url -> WEB.get().uri(url).retrieve().bodyToMono(String.class).block();
      default -> throw new IllegalArgumentException(name);
    };
  }

  private static String outcome(Supplier<Object> call) {
    try {
      return String.valueOf(call.get());
    } catch (RestClientResponseException error) {
      return error.getStatusCode().isError()
          ? failure(error.getStatusCode().value(), error.getResponseBodyAs(JsonNode.class))
          : unreadable(error);
    } catch (WebClientResponseException error) {
      return error.getStatusCode().isError()
          ? failure(error.getStatusCode().value(), error.getResponseBodyAs(JsonNode.class))
          : unreadable(error);
    } catch (RuntimeException error) {
      return unreadable(error);
    }
  }

  private static String failure(int status, JsonNode body) {
    return "status " + status + ", exception " + body.path("exception").asText("missing");
  }

  private static String unreadable(RuntimeException error) {
    return NestedExceptionUtils.getMostSpecificCause(error).toString().replace('\n', ' ');
  }
}
