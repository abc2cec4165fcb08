package io.github.idmint.orm;

import java.io.Serializable;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.id.IdentifierGenerator;

/** What Hibernate runs for {@link IdmintId}. Programs do not name it. */
public final class HibernateGenerator implements IdentifierGenerator {
  private static final long serialVersionUID = 1;

  private final HibernateIds ids;

  /** Hibernate calls this, with the annotation on the entity's ID. */
  public HibernateGenerator(IdmintId annotation) {
    ids = new HibernateIds(annotation.value(), annotation.snowflake());
  }

  @Override
  public Serializable generate(SharedSessionContractImplementor session, Object entity) {
    return ids.next(session, entity);
  }
}
