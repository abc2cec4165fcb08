<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.github.idmint</groupId>
    <artifactId>idmint-parent</artifactId>
    <version>0.1.1</version>
  </parent>
  <artifactId>idmint-client</artifactId>
  <name>idmint-client</name>
  <description>Takes unique 64-bit IDs from idmint nodes, on Java 8 or later, with no dependencies</description>

  <properties>
    <module.name>io.github.idmint</module.name>
  </properties>
</project>
