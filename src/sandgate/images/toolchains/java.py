"""Java, Maven and Gradle."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from sandgate.agents.base import Contribution
from sandgate.base.container_paths import FILES, HOME
from sandgate.base.container_paths import TOOLS as TOOLS_FOLDER
from sandgate.base.text import quoted
from sandgate.config.schema import Registries
from sandgate.gateway.policy.rules import forwarded_url
from sandgate.images.toolchains import versions
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import Version, VersionRange

_CENTRAL = ("https://repo.maven.apache.org", "https://repo1.maven.org")
_GRADLE_PLUGINS = ("https://plugins.gradle.org", "https://plugins-artifacts.gradle.org")
_GRADLE_FILES = ("build.gradle*", "settings.gradle*")
_POM_VERSION_ELEMENTS = (
    *("maven.compiler.release", "release", "java.version"),
    *("maven.compiler.target", "maven.compiler.source", "target"),
)
_GRADLE_TARGET = r"(?:(?:source|target)Compatibility|options\.release|jvmTarget)\D{1,40}([\d._]+)"
_GRADLE_TOOLCHAIN = r"(?:JavaLanguageVersion\.of|jvmToolchain)\D{1,40}(\d+)"
# From each version that a project compiles for on: the Java that runs its build. Plug-ins mostly
# need 17, but that no longer compiles for the oldest versions.
_BUILDS_FOR = {(): (8,), (6,): (11,), (7,): (17,)}
# From each version of Gradle on: the oldest Java that can run it, and the newest long-term-support
# Java that can.
_JAVA_FOR_GRADLE = {(): (8, 11), (7, 3): (8, 17), (8, 5): (8, 21), (9,): (17, 21)}


def _to_build(span: VersionRange) -> Version:
    if span.below:  # The project names the Java to run.
        return span.least
    return max(span.least, _BUILDS_FOR[max(since for since in _BUILDS_FOR if since <= span.least)])


class Java(Toolchain):
    name = "java"
    aliases: Sequence[str] = ("jdk", "openjdk")
    program = "javac"

    packages = ("openjdk",)
    # Older builds have the JDK at the top of the folder, and newer ones in lib/jvm. Java has its
    # own store of certificates, so the script adds the image's extra certificates to it.
    script = """
    if [ -d lib/jvm ]; then ln -s lib/jvm jdk; else ln -s . jdk; fi
    for program in java javac jar javadoc javap jcmd jdeps jlink jps jshell jstack keytool; do
      [ ! -e jdk/bin/$program ] || ln -sf "$PWD/jdk/bin/$program" commands/
    done
    store=$(find -H jdk -name cacerts | head -n 1)
    for bundle in $(find /usr/local/share/ca-certificates -name '*.crt'); do
      rm -f /tmp/part*
      csplit --quiet --elide-empty-files --prefix /tmp/part "$bundle" '/BEGIN CERTIFICATE/' '{*}'
      for part in $(grep -l 'BEGIN CERTIFICATE' /tmp/part*); do
        keytool -importcert -noprompt -keystore "$store" -storepass changeit \\
          -alias "$bundle$part" -file "$part" >&2
      done
    done
    """
    default_versions = VersionRange.series((21,))

    addon_variables = {"JAVA_HOME": f"{TOOLS_FOLDER}/java/jdk"}

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        if folder.has(".java-version"):
            yield self.request_for(".java-version", folder.line(".java-version"))
        for element in _POM_VERSION_ELEMENTS:
            written = folder.search("pom.xml", rf"<{re.escape(element)}>\s*([\d.]+)")
            if written:
                yield self._compiling_for("pom.xml", written)
        if file := folder.first_of("build.gradle*"):
            written = folder.search(file, _GRADLE_TOOLCHAIN) or folder.search(file, _GRADLE_TARGET)
            yield self._compiling_for(file, written.replace("_", "."))

    def _compiling_for(self, file: str, written: str) -> ToolRequest:
        """Any later Java will do, since it still compiles for this version."""
        spans = self.request_for(file, written).spans
        return ToolRequest(file, [VersionRange(span.least) for span in spans])

    def request_for(self, file: str, written: object) -> ToolRequest:
        """Only the major version counts.

        Java 8 is also written 1.8, and a vendor's name may come first, as in temurin-21.
        """
        version = versions.parse(re.sub(r"^[a-z][\w-]*-", "", str(written)))
        number = version[1:2] if version[:1] == (1,) else version[:1]
        return ToolRequest(file, [VersionRange.series(number)] if number else ())

    def to_install(
        self, spans: Sequence[VersionRange], others: Mapping[str, Sequence[VersionRange]]
    ) -> VersionRange:
        """Chooses a Java that can run the build, which may be newer than what it compiles for."""
        asked = max((_to_build(span) for span in spans), default=None)
        if "gradle" not in others:
            return VersionRange.series(asked) if asked else self.default_versions
        gradle = max((span.least for span in others["gradle"]), default=max(_JAVA_FOR_GRADLE))
        oldest, newest = _JAVA_FOR_GRADLE[
            max(since for since in _JAVA_FOR_GRADLE if since <= gradle)
        ]
        needed = max((span.least for span in spans), default=())
        return VersionRange.series(max(min(asked or (newest,), (newest,)), needed, (oldest,)))


class GradleToolchain(Java):
    """A second JDK. Gradle compiles with exactly the version that its `toolchain` names."""

    name = program = "gradle-jdk"
    aliases = ()
    script = Java.script + "rm commands/*"

    addon_variables = {"GRADLE_TOOLCHAIN_JDK": f"{TOOLS_FOLDER}/gradle-jdk/jdk"}

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        for file in folder.matching("build.gradle*", "*/build.gradle*"):
            written = folder.search(file, _GRADLE_TOOLCHAIN)
            if written:
                yield self.request_for(file, written)

    def to_install(
        self, spans: Sequence[VersionRange], others: Mapping[str, Sequence[VersionRange]]
    ) -> VersionRange:
        return max(spans, key=lambda span: span.least, default=self.default_versions)

    def is_covered_by(self, span: VersionRange, others: Mapping[str, VersionRange]) -> bool:
        return others.get("java") == span


class Maven(Toolchain):
    name = "maven"
    aliases = ("mvn",)
    program = "mvn"
    requires = ("java",)

    packages = ("maven",)
    commands = ("bin/mvn",)
    skips_dependencies = True

    caches = (".m2/repository",)

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        if folder.has("pom.xml"):
            yield ToolRequest("pom.xml")

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return [mirrors.maven] if mirrors.maven else _CENTRAL

    def contribute(self, mirrors: Registries) -> Contribution:
        # Without this, Maven 3.9 ignores Java's proxy settings.
        found = Contribution(
            variables={"MAVEN_OPTS": "-Daether.connector.http.useSystemProperties=true"}
        )
        if mirrors.maven:
            url = forwarded_url(mirrors.maven)
            mirror = f"<id>sandgate</id><mirrorOf>central</mirrorOf><url>{escape(url)}</url>"
            found.files["maven.xml"] = (
                f"<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>\n"
            )
            found.variables["MAVEN_ARGS"] = f"--global-settings {FILES}/maven.xml"
            found.variables["MVNW_REPOURL"] = url
        return found


_GRADLE_MIRROR = """\
def redirect = { repositories ->
    repositories.withType(MavenArtifactRepository).configureEach { repository ->
        if (repository.url?.host in ['repo.maven.apache.org', 'repo1.maven.org']) {
            repository.url = new URI(%s)
            repository.allowInsecureProtocol = true
        }
    }
}
beforeSettings { settings ->
    redirect(settings.pluginManagement.repositories)
    redirect(settings.dependencyResolutionManagement.repositories)
}
allprojects {
    redirect(buildscript.repositories)
    redirect(repositories)
}
"""


class Gradle(Toolchain):
    name = "gradle"
    program = "gradle"
    requires = ("java",)

    packages = ("gradle",)
    commands = ("bin/gradle",)
    skips_dependencies = True
    script = f"""
    home=$(dirname "$(dirname "$(readlink -f bin/gradle)")")
    mkdir -p "$home/init.d" && ln -s {FILES}/init.gradle "$home/init.d/sandgate.gradle"
    echo org.gradle.java.installations.fromEnv=GRADLE_TOOLCHAIN_JDK >"$home/gradle.properties"
    """

    caches = (".gradle/caches/modules-2",)
    variables = {"GRADLE_USER_HOME": f"{HOME}/.gradle"}
    advice = "Run `gradle`, not `./gradlew`, which downloads from hosts that may not be allowed."

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        wrapper = "gradle/wrapper/gradle-wrapper.properties"
        written = folder.search(wrapper, r"^distributionUrl.*/gradle-(\d+\.\d+)")
        if written:
            yield self.request_for(wrapper, written)
        file = folder.first_of(*_GRADLE_FILES)
        if file:
            yield ToolRequest(file)

    def sources(self, mirrors: Registries) -> Sequence[str]:
        return [*([mirrors.maven] if mirrors.maven else _CENTRAL), *_GRADLE_PLUGINS]

    def contribute(self, mirrors: Registries) -> Contribution:
        address = quoted(forwarded_url(mirrors.maven or "")).replace("$", r"\$")
        return Contribution(
            files={"init.gradle": _GRADLE_MIRROR % address if mirrors.maven else ""}
        )


TOOLS = [Java(), Maven(), Gradle(), GradleToolchain()]
