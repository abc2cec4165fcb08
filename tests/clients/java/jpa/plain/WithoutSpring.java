package plain;

import io.github.idmint.IdmintClient;
import io.github.idmint.orm.IdmintId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import org.hibernate.HibernateException;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;

/** Hibernate alone. It is outside the packages in which Spring looks for entities. */
public final class WithoutSpring {
  /** Prints the ID of a row that it has inserted, and why an entity that is wrong is refused. */
  public static void run(IdmintClient client) {
    try (SessionFactory factory = factory(Note.class, client);
        Session session = factory.openSession()) {
      session.beginTransaction();
      session.persist(new Note());
      session.getTransaction().commit();
      System.out.println(session.createQuery("SELECT id FROM Note", Long.class).getSingleResult());
    }
    try {
      factory(Beside.class, client).close();
    } catch (HibernateException e) {
      System.out.println(e.getMessage());
    }
  }

  private static SessionFactory factory(Class<?> entity, IdmintClient client) {
    Configuration hibernate = new Configuration().addAnnotatedClass(entity);
    hibernate.setProperty("hibernate.connection.url", "jdbc:h2:mem:plain");
    hibernate.setProperty("hibernate.hbm2ddl.auto", "create");
    hibernate.getProperties().put("idmint.client", client);
    return hibernate.buildSessionFactory();
  }
}

@Entity
class Note {
  @Id
  @IdmintId("order")
  Long id;
}

@Entity
class Beside {
  @Id Long id;

  @IdmintId("receipt")
  String number;
}
