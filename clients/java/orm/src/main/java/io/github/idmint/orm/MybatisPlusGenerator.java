package io.github.idmint.orm;

import com.baomidou.mybatisplus.core.exceptions.MybatisPlusException;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.metadata.TableInfo;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import com.baomidou.mybatisplus.core.toolkit.ReflectionKit;
import io.github.idmint.IdmintClient;
import java.lang.reflect.Field;
import java.util.Objects;
import java.util.Optional;

/**
 * Gives entities of MyBatis-Plus their IDs, if those have {@link IdmintId} and the default type
 * {@code ASSIGN_ID}. Other entities keep the generator that MyBatis-Plus has by default.
 */
public final class MybatisPlusGenerator implements IdentifierGenerator {
  private final IdmintClient client;

  private final ClassValue<Optional<IdmintId>> annotations =
      new ClassValue<Optional<IdmintId>>() {
        @Override
        protected Optional<IdmintId> computeValue(Class<?> type) {
          return annotationOf(type);
        }
      };

  /** Makes the generator to pass to {@code GlobalConfig.setIdentifierGenerator}. */
  public MybatisPlusGenerator(IdmintClient client) {
    this.client = Objects.requireNonNull(client);
  }

  /** {@code IdWorker.getId()} calls this too, with null. */
  @Override
  public Number nextId(Object entity) {
    Optional<IdmintId> id = annotationOn(entity);
    if (!id.isPresent()) {
      return DefaultIdentifierGenerator.getInstance().nextId(entity);
    }
    String tag = id.get().value();
    return id.get().snowflake() ? client.snowflake(tag) : client.next(tag);
  }

  /** Gives an ID of the type {@code ASSIGN_UUID} the tag's business number. */
  @Override
  public String nextUUID(Object entity) {
    return annotationOn(entity)
        .map(id -> client.nextText(id.value()))
        .orElseGet(() -> IdentifierGenerator.super.nextUUID(entity));
  }

  private Optional<IdmintId> annotationOn(Object entity) {
    return entity == null ? Optional.empty() : annotations.get(entity.getClass());
  }

  private static Optional<IdmintId> annotationOf(Class<?> type) {
    TableInfo table = TableInfoHelper.getTableInfo(type);
    for (Field field : ReflectionKit.getFieldList(type)) {
      IdmintId annotation = field.getAnnotation(IdmintId.class);
      if (annotation == null) {
        continue;
      }
      if (table != null && !field.getName().equals(table.getKeyProperty())) {
        throw new MybatisPlusException(field + " has @IdmintId, but is not the entity's ID");
      }
      // MyBatis-Plus would cut an ID down to fit a smaller integer, and so repeat it.
      if (field.getType() != Long.class && field.getType() != String.class) {
        throw new MybatisPlusException(field + " must be a Long or a String");
      }
      return Optional.of(annotation);
    }
    return Optional.empty();
  }
}
