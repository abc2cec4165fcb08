package shop;

import io.github.idmint.IdmintClient;
import io.github.idmint.RefusedException;
import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthEndpoint;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.NestedExceptionUtils;

/** Prints its health as it uses up one range, from a node that then answers no more. */
@SpringBootApplication
public class Shop {
  /** The tests run this. */
  public static void main(String[] urls) {
    System.setProperty("spring.main.banner-mode", "off");
    System.setProperty("logging.level.root", "off");
    System.setProperty("spring.jmx.enabled", "true");
    try {
      SpringApplication.run(Shop.class);
    } catch (RuntimeException e) {
      System.out.println(NestedExceptionUtils.getMostSpecificCause(e).getMessage());
    }

    IdmintClient client;
    String[] properties = {
      "--idmint.urls=" + urls[0],
      "--idmint.step=10",
      "--idmint.timeout=1m",
      "--idmint.node-timeout=30s"
    };
    try (ConfigurableApplicationContext spring = SpringApplication.run(Shop.class, properties)) {
      client = spring.getBean(IdmintClient.class);
      client.next("order");
      printHealth(spring);
      client.batch("order", 9);
      printHealth(spring);
    }
    try {
      client.next("order");
    } catch (RefusedException e) {
      System.out.println(e.getCode());
    }
  }

  private static void printHealth(ConfigurableApplicationContext spring) {
    Health own = spring.getBean("idmintHealthIndicator", HealthIndicator.class).health();
    Map<String, Object> details = own.getDetails();
    Object overall = spring.getBean(HealthEndpoint.class).health().getStatus();
    System.out.println(overall + " " + own.getStatus() + " " + details.get("fewestBufferedIds"));
  }
}
