<?xml version="1.0" encoding="UTF-8"?>
<!-- Checks all the Java in the repository against Google's style, which google-java-format writes. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>idmint</groupId>
  <artifactId>java-lint</artifactId>
  <version>0</version>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <build>
    <directory>../target/java-lint</directory>
    <defaultGoal>checkstyle:check</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>google_checks.xml</configLocation>
          <violationSeverity>warning</violationSeverity>
          <!-- Each program of the tests is one file, with its entities. -->
          <violationIgnore>OneTopLevelClass</violationIgnore>
          <sourceDirectories>../benches,../clients,../tests</sourceDirectories>
          <excludes>**/target/**</excludes>
        </configuration>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <version>12.3.1</version>
          </dependency>
        </dependencies>
      </plugin>
    </plugins>
  </build>
</project>
