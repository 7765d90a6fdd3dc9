<?xml version="1.0"?>
<!-- The libraries that ../install fetches, and `mvn checkstyle:check`. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>vcast</groupId>
  <artifactId>peers</artifactId>
  <version>0</version>
  <properties>
    <work>target</work>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <checkstyle.config.location>../../../bindings-c/java/checkstyle.xml</checkstyle.config.location>
  </properties>
  <dependencies>
    <dependency><groupId>org.jgroups</groupId><artifactId>jgroups</artifactId><version>5.5.7.Final</version></dependency>
    <dependency><groupId>io.aeron</groupId><artifactId>aeron-all</artifactId><version>1.51.0</version></dependency>
    <dependency><groupId>com.google.code.gson</groupId><artifactId>gson</artifactId><version>2.11.0</version></dependency>
    <dependency><groupId>org.hdrhistogram</groupId><artifactId>HdrHistogram</artifactId><version>2.2.2</version></dependency>
  </dependencies>
  <build>
    <sourceDirectory>.</sourceDirectory>
    <directory>${work}</directory>
    <plugins>
      <plugin><artifactId>maven-checkstyle-plugin</artifactId><version>3.6.0</version></plugin>
      <plugin><artifactId>maven-dependency-plugin</artifactId><version>3.8.1</version></plugin>
    </plugins>
  </build>
</project>
