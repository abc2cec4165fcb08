package shop;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import io.github.idmint.orm.IdmintId;
import java.util.Arrays;
import org.apache.ibatis.annotations.Mapper;
import org.apache.ibatis.builder.MapperBuilderAssistant;
import org.apache.ibatis.session.Configuration;
import org.apache.ibatis.session.SqlSessionFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;

/** Inserts rows through MyBatis-Plus, without Hibernate, and prints the IDs that it reads back. */
@SpringBootApplication
public class Shop {
  /** The tests run this. */
  public static void main(String[] arguments) {
    try (ConfigurableApplicationContext spring = SpringApplication.run(Shop.class, arguments)) {
      JdbcTemplate sql = spring.getBean(JdbcTemplate.class);
      String[] tables = {"purchase", "receipt", "event", "plain"};
      for (String table : tables) {
        sql.execute("CREATE TABLE " + table + " (id VARCHAR(30) PRIMARY KEY)");
      }
      spring.getBean(Purchases.class).insert(new Purchase());
      spring.getBean(Purchases.class).insert(Arrays.asList(new Purchase(), new Purchase()));
      spring.getBean(Receipts.class).insert(new Receipt());
      spring.getBean(Events.class).insert(new Event());
      spring.getBean(Plains.class).insert(new Plain());
      for (String table : tables) {
        sql.queryForList("SELECT id FROM " + table + " ORDER BY id", String.class)
            .forEach(System.out::println);
      }
      Configuration mybatis = spring.getBean(SqlSessionFactory.class).getConfiguration();
      for (Class<?> wrong : Arrays.asList(Narrow.class, Automatic.class, Beside.class)) {
        TableInfoHelper.initTableInfo(new MapperBuilderAssistant(mybatis, ""), wrong);
        try {
          spring
              .getBean("idmintMybatisPlusCheck", SmartInitializingSingleton.class)
              .afterSingletonsInstantiated();
        } catch (RuntimeException e) {
          System.out.println(e.getMessage());
        }
        TableInfoHelper.remove(wrong);
      }
    }
  }

  /** The program's own generator, which its other entities keep. */
  @Bean
  IdentifierGenerator generator() {
    return entity -> 77;
  }
}

class Purchase extends Timed {
  @IdmintId("order")
  Long id;
}

class Receipt {
  @TableId(type = IdType.ASSIGN_UUID)
  @IdmintId("receipt")
  String id;
}

class Timed {
  @IdmintId(value = "event", snowflake = true)
  Long id;
}

class Event extends Timed {}

class Plain {
  Long id;
}

class Narrow {
  @IdmintId("order")
  Integer id;
}

@Mapper
interface Purchases extends BaseMapper<Purchase> {}

@Mapper
interface Receipts extends BaseMapper<Receipt> {}

@Mapper
interface Events extends BaseMapper<Event> {}

@Mapper
interface Plains extends BaseMapper<Plain> {}

class Automatic {
  @TableId(type = IdType.AUTO)
  @IdmintId("order")
  Long id;
}

class Beside {
  @IdmintId("order")
  Long id;

  @IdmintId("receipt")
  String number;
}
