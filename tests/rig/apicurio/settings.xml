<?xml version="1.0" encoding="UTF-8"?>
<!-- Apicurio's POMs name other repositories. An empty folder stands in for them, so Maven uses its default one alone. -->
<settings>
  <mirrors>
    <mirror><id>none</id><mirrorOf>*,!central</mirrorOf><url>file:///nonexistent</url></mirror>
  </mirrors>
</settings>
