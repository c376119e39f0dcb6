"""Real projects in each language, with the tools that their own files ask for."""

import json

import pytest
from support.registries import DEBIANS_MAVEN, Crates, GoProxy, Maven
from support.shared import BUILD_ENV
from support.world import require

from sandgate.images.toolchains import plain


@pytest.fixture
def world(world):
    world.env |= BUILD_ENV
    return world


def use_mirror(world, **registries):
    # Nothing here may fall back on a public registry.
    deny = ["*.golang.org", "*.gradle.org"]
    world.configure(
        image={"registries": registries}, network={"presets": ["packages"], "deny": deny}
    )


def reached(world):
    rows = map(json.loads, world.sg("net", "log", "--json").stdout.splitlines())
    return {f"{row['host']}:{row['port']}" for row in rows if row["verdict"] == "allowed"}


@pytest.mark.full
def test_go(world, web, tls):
    test = 'package app\nimport "testing"\n%s\nfunc TestIt(t *testing.T) { if %s { t.Fail() } }\n'
    world.commit({"go.mod": "module app\n\ngo 1.24.1\n", "a_test.go": test % ("", "1 > 2")})
    done = world.sh("go version; go test")
    assert "go1.24." in done.stdout and "ok  \tapp" in done.stdout
    assert "Tools: go 1.24." in done.stderr and "(go.mod)" in done.stderr

    mirror = web(handler=GoProxy, tls=tls)
    use_mirror(world, go=mirror.url)
    world.commit(
        {
            "go.mod": "module app\n\ngo 1.24.1\n\nrequire example.test/greet v1.0.0\n",
            "go.sum": GoProxy.SUMS,
            "a_test.go": test % ('import "example.test/greet"', 'greet.Text != "hello"'),
        }
    )
    world.pull()
    world.sh("go test")
    assert reached(world) == {mirror.rule}
    world.configure(network={"presets": []})
    world.sh("go test -count=1")  # The cache has outlasted the sandbox.
    assert "connection refused" in world.sh("go clean -modcache; go test", code=1).text


def test_rust(world, web, tls):
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    world.commit(
        {"Cargo.toml": manifest, "src/lib.rs": "#[test] fn adds() { assert_eq!(1 + 1, 2) }"}
    )
    assert "1 passed" in world.sh("cargo test --lib").stdout

    mirror = web("127.0.0.1", handler=Crates, tls=tls)
    use_mirror(world, cargo=mirror.url)
    test = '#[test] fn greets() { assert_eq!(greet::TEXT, "hello") }'
    assert (
        "1 passed"
        in world.sh(
            f"printf '[dependencies]\\ngreet = \"1\"' >>Cargo.toml; echo '{test}' >src/lib.rs; cargo test --lib"
        ).stdout
    )
    assert reached(world) == {mirror.rule}


JAVA_TEST = """
public class AppTest {
  record Pair(int a, int b) {}
  @org.junit.Test public void adds() { org.junit.Assert.assertEquals(2, new Pair(1, 2).b()); }
}
"""


@pytest.mark.full
def test_java_with_maven(world, web, tls):
    require((DEBIANS_MAVEN / "junit").exists(), "Debian's packages of Maven's plug-ins")
    plugins = "".join(
        f"<plugin><artifactId>{name}</artifactId>"
        f"<version>{Maven.version_of(f'org/apache/maven/plugins/{name}')}</version></plugin>"
        for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin")
    )
    pom = f"""<project><modelVersion>4.0.0</modelVersion>
      <groupId>test</groupId><artifactId>app</artifactId><version>1</version>
      <properties><maven.compiler.release>21</maven.compiler.release></properties>
      <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
        <version>{Maven.version_of("junit/junit")}</version></dependency></dependencies>
      <build><plugins>{plugins}</plugins></build></project>"""
    world.commit({"pom.xml": pom, "src/test/java/AppTest.java": JAVA_TEST})
    mirror = web(handler=Maven, tls=tls)
    use_mirror(world, maven=mirror.url)
    said = world.sh("javac -version; mvn --batch-mode test").stdout
    assert "javac 21." in said and "Tests run: 1, Failures: 0" in said
    assert reached(world) == {mirror.rule}


VITE_APP = {
    "package.json": json.dumps(
        {"type": "module", "devDependencies": {"vite": "^7", "@playwright/test": "^1"}}
    ),
    "index.html": '<button>0</button><script type="module" src="/main.js"></script>',
    "main.js": "document.querySelector('button').onclick = (e) => e.target.textContent++;",
    "playwright.config.js": "export default {webServer: {command: 'npx vite --port 5173', port: 5173}};",
    "app.spec.js": """import {test, expect} from '@playwright/test';
        test('counts', async ({page}) => {
          await page.goto('/');
          await page.click('button');
          await expect(page.locator('button')).toHaveText('1');
        });""",
}


@pytest.mark.full
def test_a_vite_apps_playwright_test(world):
    world.commit(VITE_APP)
    world.configure(network={"presets": ["packages"]})
    script = (
        "npm install --no-audit puppeteer; npx playwright install chromium; npx playwright test"
    )
    assert "1 passed" in world.sh(script).stdout
    launch = "const b = await (await import('puppeteer')).launch(); console.log(await b.version()); await b.close()"
    assert "Chrome/" in world.sh(f'node --input-type=module -e "{launch}"').stdout


def test_the_projects_node_comes_first_and_an_agent_keeps_its_own(world):
    world.commit({"web/.nvmrc": "v16\n"})
    assert world.sh("node --version").stdout.startswith("v22.")
    said = world.sh("pwd; node --version; gemini --version", "--here", cwd=world.repo / "web")
    folder, node, gemini = said.stdout.split()
    assert folder.endswith("/web") and node.startswith("v16.") and gemini[0].isdigit()
    assert "Read-only file system" in world.sh("touch /opt/sandgate/agents/gemini/x", code=1).stderr


GEM = "require 'mkmf'; exit(have_header('stdio.h') && have_func('printf'))"
GRADLE = {
    "settings.gradle": "",
    "build.gradle": "plugins { id 'java' }\nrepositories { mavenCentral() }\n"
    "dependencies { testImplementation 'junit:junit:4.x' }",
    "src/test/java/AppTest.java": JAVA_TEST,
}
# The files that ask for it, a command, and a part of what that prints.
HELLOS = {
    "python": (
        {".python-version": "3.12\n"},
        "python -m venv /tmp/v; /tmp/v/bin/pip install -q six; pip install -q six; uv venv -q; .venv/bin/python -V",
        "Python 3.12.",
    ),
    "pnpm": (
        {"package.json": '{"packageManager": "pnpm@9.15.0"}'},
        "pnpm add is-number; test ! -e .pnpm-store; pnpm --version",
        "9.15.0",
    ),
    "yarn": (
        {"package.json": '{"packageManager": "yarn@4.5.0"}', "yarn.lock": ""},
        "yarn --version; yarn config get httpsProxy",
        "4.5.0\nhttp://127.0.0.1",
    ),
    "bun": ({"bunfig.toml": ""}, "bun add is-number; bun -e 'console.log(6 * 7)'", "42"),
    "deno": (
        {"deno.json": "{}"},
        "deno eval 'import n from \"npm:is-number\"; console.log(n(1))'",
        "true",
    ),
    "ruby": (
        {"Gemfile": "ruby '~> 3.3.0'\n"},
        f'bundle install --local; cd /tmp; ruby -e "{GEM}"; ruby --version',
        "ruby 3.3.",
    ),
    "dotnet": (
        {
            "global.json": '{"sdk": {"version": "8.0.100", "rollForward": "latestFeature"}}',
            "nuget.config": "<configuration><packageSources><clear/></packageSources></configuration>",
        },
        "dotnet new console -o app --no-update-check; dotnet run --project app",
        "Hello, World!",
    ),
    "php": (
        {"composer.json": '{"require": {"php": "^8.1"}, "repositories": {"packagist.org": false}}'},
        "composer install; php -r 'require \"vendor/autoload.php\"; echo 6 * 7;'",
        "42",
    ),
    "gh": ({"mise.toml": '[tools]\ngh = "latest"'}, "gh --version", "gh version 2."),
    "gradle": (GRADLE, "gradle --no-daemon test; ls build/test-results/test", "TEST-AppTest.xml"),
    "gradle-toolchain": (
        {
            "settings.gradle": "",
            "build.gradle": "plugins { id 'java' }\njava.toolchain.languageVersion = JavaLanguageVersion.of(8)",
            "src/main/java/A.java": "class A {}",
        },
        "gradle --no-daemon classes; javap -v build/classes/java/main/A.class",
        "major version: 52",
    ),
    "elixir": (
        {".tool-versions": "elixir 1.19\nerlang 28\n"},
        "erl -noshell -eval 'halt().'; mix new /tmp/app; cd /tmp/app; mix test",
        "0 failures",
    ),
    "cgo": (
        {
            "go.mod": "module a\ngo 1.24\n",
            "a.go": 'package main\n// int n() { return 42; }\nimport "C"\nfunc main() { println(C.n()) }',
        },
        "go run . 2>&1",
        "42",
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("tool", HELLOS)
def test_hello(world, web, tls, tool):
    files, command, expected = HELLOS[tool]
    world.commit(files)
    use_mirror(world, maven=web(handler=Maven, tls=tls).url)
    world.configure(
        network={
            "deny": [
                "*.gradle.org",
                "*.nuget.org",
                "*.packagist.org",
                "*.rubygems.org",
                "rubygems.org",
            ]
        }
    )
    done = world.sh(command)
    assert expected in done.stdout and "warning: going on" not in done.stderr


# A project's file, and a command with which its package manager asks a registry at {} for a package.
ASKS = {
    "bundler": ({"Gemfile": "source '{}'\ngem 'greet'\n"}, "bundle install --retry 0"),
    "composer": (
        {"composer.json": '{"require": {"a/greet": "1"}, "repositories": [{"packagist.org": false}, {"type": "composer", "url": "{}"}]}'},
        "composer install",
    ),
    "nuget": (
        {
            "a.csproj": '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><TargetFramework>net8.0</TargetFramework></PropertyGroup><ItemGroup><PackageReference Include="Greet" Version="1" /></ItemGroup></Project>',
            "nuget.config": '<configuration><packageSources><clear/><add key="a" value="{}/index.json" /></packageSources></configuration>',
        },
        "dotnet restore",
    ),
    "yarn": ({"package.json": '{"packageManager": "yarn@4.5.0"}', "yarn.lock": "", ".yarnrc.yml": "npmRegistryServer: {}"}, "yarn add greet"),
}  # fmt: skip


@pytest.mark.full
@pytest.mark.parametrize("tool", ASKS)
def test_a_package_manager_trusts_the_gateway(world, web, tls, tool):
    registry, (files, command) = web(handler=Maven, tls=tls), ASKS[tool]
    world.commit({name: text.replace("{}", registry.url) for name, text in files.items()})
    world.configure(network={"read_only": [registry.rule]})
    said = world.sh(command, code=None).text
    assert registry.seen, said


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_every_plain_tool_runs(world):
    world.configure(image={"tools": [tool.name for tool in plain.TOOLS]})
    asking = dict.fromkeys(("zig", "hugo", "helm", "kustomize"), "version")
    asking |= {"kubectl": "version --client", "lua": "-v"}
    programs = [tool.program for tool in plain.TOOLS]
    script = "".join(
        f"{name} {asking.get(name, '--version')} >&2 || echo {name}\n" for name in programs
    )
    assert world.sh(script).stdout == ""
