<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.github.idmint</groupId>
    <artifactId>idmint-parent</artifactId>
    <version>0.1.1</version>
  </parent>
  <artifactId>idmint-orm</artifactId>
  <name>idmint-orm</name>
  <description>Gives entities of Hibernate and MyBatis-Plus their IDs from idmint</description>

  <properties>
    <module.name>io.github.idmint.orm</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.github.idmint</groupId>
      <artifactId>idmint-client</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-core</artifactId>
      <version>${hibernate.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>com.baomidou</groupId>
      <artifactId>mybatis-plus-core</artifactId>
      <version>${mybatis-plus.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
