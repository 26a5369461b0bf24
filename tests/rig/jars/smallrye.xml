<?xml version="1.0" encoding="UTF-8"?>
<!-- Nothing is built from this file: it names the jars that the SmallRye application runs on. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>parkwatch</groupId>
  <artifactId>smallrye</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>io.smallrye.reactive</groupId><artifactId>smallrye-reactive-messaging-kafka</artifactId><version>4.36.0</version></dependency>
    <dependency><groupId>org.jboss.weld.se</groupId><artifactId>weld-se-core</artifactId><version>6.0.4.Final</version></dependency>
    <dependency><groupId>io.smallrye.config</groupId><artifactId>smallrye-config</artifactId><version>3.17.2</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
    <dependency><groupId>org.eclipse.microprofile.reactive-streams-operators</groupId><artifactId>microprofile-reactive-streams-operators-api</artifactId><version>3.0.1</version></dependency>
  </dependencies>
</project>
