/**
 * Gives entities of Hibernate and MyBatis-Plus their IDs. Start at {@link
 * io.github.idmint.orm.IdmintId}.
 */
package io.github.idmint.orm;
