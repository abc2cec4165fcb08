package io.github.idmint.orm;

import java.lang.reflect.AccessibleObject;
import java.util.Arrays;
import org.hibernate.MappingException;
import org.hibernate.boot.Metadata;
import org.hibernate.boot.spi.BootstrapContext;
import org.hibernate.engine.spi.SessionFactoryImplementor;
import org.hibernate.integrator.spi.Integrator;
import org.hibernate.mapping.PersistentClass;
import org.hibernate.service.spi.SessionFactoryServiceRegistry;

/**
 * Stops Hibernate from starting if it would ignore an {@link IdmintId}. Programs do not name it.
 */
public final class HibernateCheck implements Integrator {
  /** Hibernate calls this. */
  public HibernateCheck() {}

  @Override
  public void integrate(
      Metadata entities, BootstrapContext context, SessionFactoryImplementor factory) {
    check(entities, true);
  }

  /** Only Hibernate 5 calls this. */
  @Override
  @SuppressWarnings({"deprecation", "removal"})
  public void integrate(
      Metadata entities,
      SessionFactoryImplementor factory,
      SessionFactoryServiceRegistry services) {
    check(entities, false);
  }

  @Override
  public void disintegrate(
      SessionFactoryImplementor factory, SessionFactoryServiceRegistry services) {}

  private static void check(Metadata entities, boolean knowsAnnotation) {
    for (PersistentClass entity : entities.getEntityBindings()) {
      for (AccessibleObject member : AnnotatedMembers.of(entity.getMappedClass())) {
        if (!knowsAnnotation) {
          throw new MappingException(
              "@IdmintId on " + member + " needs Hibernate 6.2; use NamedHibernateGenerator");
        }
        boolean isId =
            Arrays.stream(member.getAnnotations())
                .anyMatch(it -> it.annotationType().getName().equals("jakarta.persistence.Id"));
        if (!isId) {
          throw new MappingException("@IdmintId on " + member + " must stand beside @Id");
        }
      }
    }
  }
}
