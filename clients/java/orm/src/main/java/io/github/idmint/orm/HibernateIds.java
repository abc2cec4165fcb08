package io.github.idmint.orm;

import io.github.idmint.IdmintClient;
import java.io.Serializable;
import org.hibernate.HibernateException;
import org.hibernate.engine.spi.SharedSessionContractImplementor;

/** The IDs of one tag, from the client in the session factory's property {@code idmint.client}. */
final class HibernateIds implements Serializable {
  private static final long serialVersionUID = 1;

  private final String tag;
  private final boolean isSnowflake;

  HibernateIds(String tag, boolean isSnowflake) {
    this.tag = tag;
    this.isSnowflake = isSnowflake;
  }

  Serializable next(SharedSessionContractImplementor session, Object entity) {
    Object property = session.getFactory().getProperties().get("idmint.client");
    if (!(property instanceof IdmintClient)) {
      throw new HibernateException("set the property idmint.client to an IdmintClient");
    }
    IdmintClient client = (IdmintClient) property;
    // An insert in HQL has no entity.
    Class<?> type =
        entity == null
            ? Long.class
            : session.getEntityPersister(null, entity).getIdentifierType().getReturnedClass();
    if (type == String.class) {
      return client.nextText(tag);
    }
    if (type != Long.class) {
      throw new HibernateException(
          "the ID of " + entity.getClass().getName() + " must be a Long or a String");
    }
    return isSnowflake ? client.snowflake(tag) : client.next(tag);
  }
}
