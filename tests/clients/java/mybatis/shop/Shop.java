package shop;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import io.github.idmint.orm.IdmintId;
import java.util.Arrays;
import org.apache.ibatis.annotations.Mapper;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.NestedExceptionUtils;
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
      try {
        spring.getBean(Narrows.class).insert(new Narrow());
      } catch (RuntimeException e) {
        System.out.println(NestedExceptionUtils.getMostSpecificCause(e).getMessage());
      }
    }
  }
}

class Purchase {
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

@Mapper
interface Narrows extends BaseMapper<Narrow> {}
