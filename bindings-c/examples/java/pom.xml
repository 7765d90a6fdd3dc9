<?xml version="1.0"?>
<!-- Only for `mvn checkstyle:check`: the example itself needs no build tool. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>vcast</groupId>
  <artifactId>chat</artifactId>
  <version>0</version>
  <properties>
    <work>target</work>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <checkstyle.config.location>checkstyle.xml</checkstyle.config.location>
  </properties>
  <build>
    <sourceDirectory>.</sourceDirectory>
    <directory>${work}</directory>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
      </plugin>
    </plugins>
  </build>
</project>
