package io.github.idmint.orm;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.core.config.GlobalConfig;
import com.baomidou.mybatisplus.core.exceptions.MybatisPlusException;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.metadata.TableInfo;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import io.github.idmint.IdmintClient;
import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Field;
import java.util.Objects;
import java.util.Optional;
import org.apache.ibatis.session.SqlSessionFactory;

/**
 * Gives entities of MyBatis-Plus their IDs, if those have {@link IdmintId}. Other entities keep the
 * generator that they had.
 */
public final class MybatisPlusGenerator implements IdentifierGenerator {
  private static final ClassValue<Optional<IdmintId>> ANNOTATIONS =
      new ClassValue<Optional<IdmintId>>() {
        @Override
        protected Optional<IdmintId> computeValue(Class<?> type) {
          TableInfo table = TableInfoHelper.getTableInfo(type);
          return table == null ? Optional.empty() : annotationOf(table);
        }
      };

  private final IdmintClient client;
  private final IdentifierGenerator others;

  private MybatisPlusGenerator(IdmintClient client, IdentifierGenerator others) {
    this.client = Objects.requireNonNull(client);
    this.others = others == null ? DefaultIdentifierGenerator.getInstance() : others;
  }

  /** Puts the generator in front of the one that this factory has. The starter calls it for you. */
  public static void install(SqlSessionFactory factory, IdmintClient client) {
    GlobalConfig config = GlobalConfigUtils.getGlobalConfig(factory.getConfiguration());
    config.setIdentifierGenerator(
        new MybatisPlusGenerator(client, config.getIdentifierGenerator()));
  }

  /**
   * Throws if MyBatis-Plus would ignore the {@link IdmintId} of an entity. Call it once the mappers
   * have been added. The starter calls it for you.
   */
  public static void checkEntities() {
    TableInfoHelper.getTableInfos().forEach(MybatisPlusGenerator::annotationOf);
  }

  @Override
  public boolean assignId(Object id) {
    return others.assignId(id);
  }

  @Override
  public Number nextId(Object entity) {
    Optional<IdmintId> id = annotationOn(entity);
    if (!id.isPresent()) {
      return others.nextId(entity);
    }
    String tag = id.get().value();
    return id.get().snowflake() ? client.snowflake(tag) : client.next(tag);
  }

  /** Gives an ID of the type {@code ASSIGN_UUID} the tag's business number. */
  @Override
  public String nextUUID(Object entity) {
    return annotationOn(entity)
        .map(id -> client.nextText(id.value()))
        .orElseGet(() -> others.nextUUID(entity));
  }

  private static Optional<IdmintId> annotationOn(Object entity) {
    return entity == null ? Optional.empty() : ANNOTATIONS.get(entity.getClass());
  }

  private static Optional<IdmintId> annotationOf(TableInfo table) {
    IdmintId annotation = null;
    for (AccessibleObject member : AnnotatedMembers.of(table.getEntityType())) {
      boolean isId =
          member instanceof Field && ((Field) member).getName().equals(table.getKeyProperty());
      require(isId, member, "must be on the ID's field, which is named id or has @TableId");
      // MyBatis-Plus would cut an ID down to fit a smaller integer, and so repeat it.
      Class<?> type = table.getKeyType();
      require(type == Long.class || type == String.class, member, "needs a Long or a String");
      boolean isAssigned =
          table.getIdType() == IdType.ASSIGN_ID
              || table.getIdType() == IdType.ASSIGN_UUID && type == String.class;
      require(isAssigned, member, "needs @TableId(type = IdType.ASSIGN_ID)");
      // A subclass comes first, and its field hides that of its superclass.
      if (annotation == null) {
        annotation = member.getAnnotation(IdmintId.class);
      }
    }
    return Optional.ofNullable(annotation);
  }

  private static void require(boolean condition, AccessibleObject member, String fault) {
    if (!condition) {
      throw new MybatisPlusException("@IdmintId on " + member + " " + fault);
    }
  }
}
