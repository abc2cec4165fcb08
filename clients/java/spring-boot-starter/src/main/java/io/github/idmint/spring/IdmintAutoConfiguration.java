package io.github.idmint.spring;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import io.github.idmint.IdmintClient;
import io.github.idmint.orm.MybatisPlusGenerator;
import org.apache.ibatis.session.SqlSessionFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;

/** Makes an {@link IdmintClient}, and gives it to Hibernate, MyBatis-Plus and the actuator. */
@AutoConfiguration
@EnableConfigurationProperties(IdmintProperties.class)
public class IdmintAutoConfiguration {
  private static final String HEALTH_ENABLED = "management.health.idmint.enabled";

  /** Spring calls this. */
  public IdmintAutoConfiguration() {}

  @Bean
  @ConditionalOnMissingBean
  IdmintClient idmintClient(IdmintProperties properties) {
    return properties.client();
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(
      name = {
        "org.hibernate.Session",
        "org.springframework.orm.jpa.AbstractEntityManagerFactoryBean"
      })
  static class ForHibernate {
    /** Unlike Boot's own customizer, this reaches factories that a program makes itself. */
    @Bean
    static BeanPostProcessor idmintHibernateProperty(ObjectProvider<IdmintClient> client) {
      return new BeanPostProcessor() {
        @Override
        public Object postProcessBeforeInitialization(Object bean, String name) {
          if (bean instanceof AbstractEntityManagerFactoryBean) {
            ((AbstractEntityManagerFactoryBean) bean)
                .getJpaPropertyMap()
                .computeIfAbsent("idmint.client", key -> client.getObject());
          }
          return bean;
        }
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(IdentifierGenerator.class)
  static class ForMybatisPlus {
    /** Unlike a bean {@code IdentifierGenerator}, this also reaches a program's own factories. */
    @Bean
    static BeanPostProcessor idmintMybatisPlusGenerator(ObjectProvider<IdmintClient> client) {
      return new BeanPostProcessor() {
        @Override
        public Object postProcessAfterInitialization(Object bean, String name) {
          if (bean instanceof SqlSessionFactory) {
            MybatisPlusGenerator.install((SqlSessionFactory) bean, client.getObject());
          }
          return bean;
        }
      };
    }

    @Bean
    SmartInitializingSingleton idmintMybatisPlusCheck() {
      return MybatisPlusGenerator::checkEntities;
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(org.springframework.boot.actuate.health.HealthIndicator.class)
  @ConditionalOnProperty(name = HEALTH_ENABLED, matchIfMissing = true)
  static class HealthBeforeBoot4 {
    @Bean
    @ConditionalOnMissingBean(name = "idmintHealthIndicator")
    org.springframework.boot.actuate.health.HealthIndicator idmintHealthIndicator(
        IdmintClient client) {
      return () -> {
        ClientHealth health = new ClientHealth(client);
        return org.springframework.boot.actuate.health.Health.status(health.status)
            .withDetails(health.details)
            .build();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(org.springframework.boot.health.contributor.HealthIndicator.class)
  @ConditionalOnProperty(name = HEALTH_ENABLED, matchIfMissing = true)
  static class HealthSinceBoot4 {
    @Bean
    @ConditionalOnMissingBean(name = "idmintHealthIndicator")
    org.springframework.boot.health.contributor.HealthIndicator idmintHealthIndicator(
        IdmintClient client) {
      return () -> {
        ClientHealth health = new ClientHealth(client);
        return org.springframework.boot.health.contributor.Health.status(health.status)
            .withDetails(health.details)
            .build();
      };
    }
  }
}
