package io.github.idmint.orm;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.hibernate.annotations.IdGeneratorType;

/**
 * Gives a new entity its ID from an idmint tag, with Hibernate 6.2 or later, or with MyBatis-Plus.
 *
 * <p>Put it on the ID. A {@code Long} gets an ID of a segment tag, from the client's buffer. A
 * {@code String} gets the tag's business number; MyBatis-Plus needs the type {@code ASSIGN_UUID}
 * for that.
 */
@Documented
@IdGeneratorType(HibernateGenerator.class)
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.FIELD, ElementType.METHOD})
public @interface IdmintId {
  /** Returns the name of the tag. */
  String value();

  /** Returns whether it is a snowflake tag. Each of its IDs costs a request. */
  boolean snowflake() default false;
}
