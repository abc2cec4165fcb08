package io.github.idmint;

import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** What a node, or a proxy in front of it, has answered. */
final class Answer {
  /** A member of a flat JSON object. What follows the value shows that it was not cut short. */
  private static final Pattern MEMBER =
      Pattern.compile(
          "\\G[{,]\\s*\"(\\w+)\"\\s*:\\s*(?:\"((?:[^\"\\\\]++|\\\\.)*+)\"|([\\w.-]+))\\s*(?=[,}])");

  private static final Pattern ESCAPE = Pattern.compile("\\\\(?:u(\\p{XDigit}{4})|(.))");

  final int status;
  private final UnaryOperator<String> headers;
  private final String body;

  Answer(int status, UnaryOperator<String> headers, String body) {
    this.status = status;
    this.headers = headers;
    this.body = body;
  }

  /** The header's value, or null. */
  String header(String name) {
    return headers.apply(name);
  }

  /**
   * The text of a member of the JSON body, or null. The JDK has no parser, and idmint needs little.
   */
  String member(String name) {
    for (Matcher member = MEMBER.matcher(body); member.find(); ) {
      if (member.group(1).equals(name)) {
        return member.group(2) == null ? member.group(3) : unescaped(member.group(2));
      }
    }
    return null;
  }

  Range range(long most) throws NonsenseException {
    long start = positive(member("start"));
    long count = positive(member("count"));
    long stride = positive(member("stride"));
    if (count > most || count - 1 > (Long.MAX_VALUE - start) / stride) {
      throw new NonsenseException();
    }
    return new Range(start, count, stride);
  }

  long[] ids(int count) throws NonsenseException {
    List<String> lines = lines(count);
    long[] ids = new long[count];
    for (int i = 0; i < count; i++) {
      ids[i] = positive(lines.get(i));
    }
    return ids;
  }

  List<String> texts(int count) throws NonsenseException {
    if (header("Idmint-Business-Numbers") == null) {
      ids(count);
    }
    return lines(count);
  }

  /** Each ID ends in a newline, so that one that was cut short is not taken for another. */
  private List<String> lines(int count) throws NonsenseException {
    String[] lines = body.split("\n", count + 1);
    if (lines.length != count + 1 || !lines[count].isEmpty()) {
      throw new NonsenseException();
    }
    return Arrays.asList(Arrays.copyOf(lines, count));
  }

  private static long positive(String digits) throws NonsenseException {
    try {
      long number = Long.parseLong(digits);
      if (number < 1) {
        throw new NonsenseException();
      }
      return number;
    } catch (NumberFormatException e) {
      throw new NonsenseException();
    }
  }

  private static String unescaped(String text) {
    StringBuffer plain = new StringBuffer();
    Matcher escape = ESCAPE.matcher(text);
    while (escape.find()) {
      escape.appendReplacement(plain, "");
      if (escape.group(1) != null) {
        plain.append((char) Integer.parseInt(escape.group(1), 16));
      } else {
        int control = "bfnrt".indexOf(escape.group(2));
        plain.append(control < 0 ? escape.group(2) : "\b\f\n\r\t".charAt(control));
      }
    }
    return escape.appendTail(plain).toString();
  }

  /** The answer is not one that a node would give. */
  static final class NonsenseException extends Exception {
    private static final long serialVersionUID = 1;
  }
}
