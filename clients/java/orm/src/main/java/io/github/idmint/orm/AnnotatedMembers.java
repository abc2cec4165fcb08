package io.github.idmint.orm;

import java.lang.reflect.AccessibleObject;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Finds {@link IdmintId} in an entity's class. */
final class AnnotatedMembers {
  private AnnotatedMembers() {}

  /** The fields and methods that have it, also those of superclasses. */
  static List<AccessibleObject> of(Class<?> entity) {
    List<AccessibleObject> members = new ArrayList<>();
    for (Class<?> type = entity; type != null; type = type.getSuperclass()) {
      members.addAll(Arrays.asList(type.getDeclaredFields()));
      members.addAll(Arrays.asList(type.getDeclaredMethods()));
    }
    members.removeIf(member -> !member.isAnnotationPresent(IdmintId.class));
    return members;
  }
}
