package io.github.idmint.spring;

import io.github.idmint.IdmintClient;
import io.github.idmint.IdmintException;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;

/** The client's health, in terms that suit every version of Spring Boot. */
final class ClientHealth {
  final String status;
  final Map<String, Object> details = new LinkedHashMap<>();

  ClientHealth(IdmintClient client) {
    Collection<Long> buffers = client.buffered().values();
    long fewest = buffers.stream().min(Long::compare).orElse(0L);
    details.put("tags", buffers.size());
    details.put("fewestBufferedIds", fewest);
    try {
      client.ping();
    } catch (IdmintException e) {
      details.put("error", e.getMessage());
    }
    // A program that still has IDs must not be restarted, which would lose them. UNKNOWN leaves the
    // program's overall status as it is.
    status = !details.containsKey("error") ? "UP" : fewest > 0 ? "UNKNOWN" : "DOWN";
  }
}
