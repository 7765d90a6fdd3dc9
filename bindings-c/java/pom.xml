<?xml version="1.0"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>vcast</groupId>
  <artifactId>vcast</artifactId>
  <version>0.1.0</version>
  <name>vcast</name>
  <description>Virtually synchronous group multicast</description>
  <licenses>
    <license><name>MIT</name></license>
    <license><name>Apache-2.0</name></license>
  </licenses>

  <properties>
    <work>${project.basedir}/target</work>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <checkstyle.config.location>checkstyle.xml</checkstyle.config.location>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter-api</artifactId>
      <version>5.11.4</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${work}</directory>
    <resources>
      <resource><directory>${work}/native</directory></resource>
    </resources>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.5.0</version>
        <executions>
          <execution>
            <phase>generate-sources</phase>
            <goals><goal>exec</goal></goals>
            <configuration>
              <executable>${project.basedir}/build-native</executable>
              <arguments>
                <argument>${work}</argument>
                <argument>${java.home}</argument>
                <argument>${os.arch}</argument>
              </arguments>
              <sourceRoot>${work}/generated-sources/vcast</sourceRoot>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all,-try</arg>
            <arg>-Xdoclint:all,-missing</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <manifestEntries><Automatic-Module-Name>vcast</Automatic-Module-Name></manifestEntries>
          </archive>
        </configuration>
      </plugin>
      <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.2</version>
        <configuration>
          <properties>
            <!-- The tests spend most of their time waiting for a group to be founded. -->
            <configurationParameters>
              junit.jupiter.execution.parallel.enabled = true
              junit.jupiter.execution.parallel.mode.default = concurrent
              junit.jupiter.execution.parallel.config.strategy = fixed
              junit.jupiter.execution.parallel.config.fixed.parallelism = 3
            </configurationParameters>
          </properties>
        </configuration>
      </plugin>
      <plugin><artifactId>maven-install-plugin</artifactId><version>3.1.3</version></plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <sourceDirectories>
            <directory>src</directory>
            <directory>../examples/java</directory>
            <directory>../tests</directory>
            <directory>../rates</directory>
          </sourceDirectories>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
