package io.github.idmint.orm;

import java.io.Serializable;
import java.util.Properties;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.id.IdentifierGenerator;
import org.hibernate.service.ServiceRegistry;
import org.hibernate.type.Type;

/**
 * The strategy of a {@code GenericGenerator}, for Hibernate 5.6 to 6.1, which cannot use {@link
 * IdmintId}. The generator's name is the tag. For a snowflake tag, set the parameter {@code
 * snowflake} to {@code true}.
 */
public final class NamedHibernateGenerator implements IdentifierGenerator {
  private static final long serialVersionUID = 1;

  private HibernateIds ids;

  /** Hibernate calls this. */
  public NamedHibernateGenerator() {}

  @Override
  public void configure(Type type, Properties parameters, ServiceRegistry services) {
    boolean isSnowflake = Boolean.parseBoolean(parameters.getProperty("snowflake"));
    ids = new HibernateIds(parameters.getProperty(GENERATOR_NAME), isSnowflake);
  }

  /** Hibernate 5 calls this very signature, and later versions the compiler's bridge to it. */
  @Override
  public Serializable generate(SharedSessionContractImplementor session, Object entity) {
    return ids.next(session, entity);
  }
}
