#include "probes/base/files.h"
#include "tests/unit/settings/fixture.h"

namespace startd::config {

TEST_CASE_METHOD(Site,
                 "the root file is the option, then CONDOR_CONFIG, then the first default that exists") {
  const auto root_says = [&] { return test::must(test::must(load(host, sources)).value("X")); };
  CHECK(root_says().empty());
  sources.default_root_files = {folder.path() + "/absent", folder.write("second", "X = default")};
  CHECK(root_says() == "default");
  sources.environment["CONDOR_CONFIG"] = "ONLY_ENV";
  CHECK(root_says().empty());
  sources.environment["CONDOR_CONFIG"] = folder.write("named", "X = variable");
  CHECK(root_says() == "variable");
  sources.root_file = folder.write("option", "X = option");
  CHECK(root_says() == "option");
  sources.root_file = folder.path() + "/absent";
  CHECK(mentions(test::error_of(load(host, sources)), "absent"));
}

TEST_CASE_METHOD(Site, "folders come before local files, then the user's file, the environment and -D") {
  folder.write("d/20-b", "X = $(X) b");
  folder.write("d/10-a", "X = $(X) a");
  for (const auto* skipped : {"d/.hidden", "d/10-a~", "d/10-a.rpmnew", "d/run.sh", "d/sub/30-c", "d/40|"}) {
    folder.write(skipped, "X = wrong");
  }
  folder.write("local", "X = $(X) local\nLOCAL_CONFIG_FILE = $(LOCAL_CONFIG_FILE) $(CONFIG_ROOT)/more");
  folder.write("more", "X = $(X) more\nLOCAL_CONFIG_DIR = $(CONFIG_ROOT)/late");
  folder.write("late/1", "X = $(X) late");
  folder.write(".condor/user_config", "X = $(X) user");
  sources.environment = {{"_condor_x", "$(X) variable"}, {"HOME", folder.path()}};
  sources.overrides = {"X=$(X) option"};
  const std::string root =
      "X = root\nLOCAL_CONFIG_FILE = $(CONFIG_ROOT)/local\nLOCAL_CONFIG_DIR = /absent, $(CONFIG_ROOT)/d";
  CHECK(value(root) == "root a b local more late variable option");
  host.is_root = false;
  CHECK(value(root) == "root a b local more late user variable option");
}

TEST_CASE_METHOD(Site, "-D also wins over a definition with the STARTD prefix") {
  sources.overrides = {"X = $(X) option"};
  CHECK(value("STARTD.X = file") == "file option");
}

TEST_CASE_METHOD(Site, "a missing local file is an error unless it is not required") {
  CHECK(load_error("\nLOCAL_CONFIG_FILE = /no/such").starts_with("main.conf:2: "));
  CHECK(value("REQUIRE_LOCAL_CONFIG_FILE = false\nLOCAL_CONFIG_FILE = /no/such\nX = 1") == "1");
  folder.write("d/a", "");
  CHECK(mentions(load_error("LOCAL_CONFIG_DIR = $(CONFIG_ROOT)/d\nLOCAL_CONFIG_DIR_EXCLUDE_REGEXP = ("),
                 "main.conf:2: LOCAL_CONFIG_DIR_EXCLUDE_REGEXP is '('"));
}

TEST_CASE_METHOD(Site, "a definition remembers its own file and line") {
  folder.write("inner", "\n\nX = \\\n 1\nuse ROLE : Execute");
  const Config loaded = config("include : $(CONFIG_ROOT)/inner");
  CHECK(relative(loaded.origin_of("x").describe()) == "inner:3");
  CHECK(relative(loaded.origin_of("DAEMON_LIST").describe()) == "inner:5 (use ROLE:Execute)");
  CHECK(loaded.origin_of("DETECTED_CPUS").describe() == "detected");
  CHECK(loaded.origin_of("START").describe() == "default");
}

TEST_CASE_METHOD(Site, "a command's output is configuration") {
  CHECK(value("include : /bin/echo X = 1 |") == "1");
  CHECK(value("include command : \"/bin/echo 'X = a  b'\"") == "a  b");
  CHECK(value("LOCAL_CONFIG_FILE = /bin/echo X = $HOME;true|") == "$HOME;true");
  CHECK(load_error("include command : /bin/false") ==
        "main.conf:1: the command /bin/false exited with status 1");
  CHECK(mentions(load_error("include command : /bin/cat /dev/zero"), "printed more than 16 MiB"));
  CHECK(config("include ifexist command : /bin/false").warnings().size() == 1);
}

TEST_CASE_METHOD(Site, "'into' runs a command once and keeps its output") {
  CHECK(value("include command into $(CONFIG_ROOT)/cache : /bin/echo X = first") == "first");
  CHECK(value("include command into $(CONFIG_ROOT)/cache : /bin/echo X = second") == "first");
  CHECK(!try_load("include command into $(CONFIG_ROOT)/failed : /bin/false"));
  CHECK(!read_file(folder.path() + "/failed"));
}

TEST_CASE_METHOD(Site, "the CPU macros follow hyperthreading and the limits around us") {
  const std::string show = "X = $(DETECTED_CPUS) $(DETECTED_CPUS_LIMIT) $(NUM_CPUS)\n";
  CHECK(value(show) == "16 16 16");
  CHECK(value(show + "COUNT_HYPERTHREAD_CPUS = false") == "8 8 8");
  sources.environment = {{"OMP_THREAD_LIMIT", "12"}, {"OMP_NUM_THREADS", "1"}};
  CHECK(value(show) == "16 12 12");
  CHECK(value(show + "COUNT_HYPERTHREAD_CPUS = false") == "8 8 8");
  CHECK(value(show + "DETECTED_CPUS_LIMIT = 14") == "16 12 12");
  CHECK(value(show + "DETECTED_CPUS_LIMIT = 4") == "16 4 4");
  host.is_described = true;
  CHECK(value(show) == "16 16 16");
  host.hardware = HardwareFacts{.threads = 16, .cores = 8, .cpu_limit = 3};
  CHECK(value(show) == "16 3 3");
}

TEST_CASE_METHOD(Site, "the hardware is probed only for a macro that counts it") {
  bool probed = false;
  host.hardware = [&] {
    probed = true;
    return HardwareFacts{.threads = 16, .cores = 8, .memory_mib = 64000};
  };
  const Config plain = config("COUNT_HYPERTHREAD_CPUS = false\nRUN = /run/$(HOSTNAME)\nNUM_CPUS = many");
  CHECK(test::must(compile_daemon_address(plain)).daemon.run.path == "/run/node7");
  CHECK(!probed);
  CHECK(test::must(decode(plain.encode())).value("DETECTED_CPUS").value_or("") == "8");

  const Config by_size = config("if $(DETECTED_CORES)\nRUN = /run/$(DETECTED_MEMORY)\nendif");
  CHECK(test::must(compile_daemon_address(by_size)).daemon.run.path == "/run/64000");
  CHECK(value("MASTER.DETECTED_MEMORY = $(DETECTED_MEMORY)1\nX = $(MASTER.DETECTED_MEMORY)") == "640001");
  CHECK(value("DETECTED_CPUS = 3\nX = $(DETECTED_CPUS)") == "16");
}

TEST_CASE_METHOD(Site, "host names follow the network knobs, and cannot be set directly") {
  const std::string show = "X = $(FULL_HOSTNAME) $(HOSTNAME) $(IP_ADDRESS) $(UID_DOMAIN)\n";
  CHECK(value(show) == "node7.example.org node7 192.0.2.7 node7.example.org");
  CHECK(value(show + "NETWORK_HOSTNAME = n\nDEFAULT_DOMAIN_NAME = lab.test\nNETWORK_INTERFACE = 192.0.2.9") ==
        "n.lab.test n 192.0.2.9 n.lab.test");
  const Config forced = config("HOSTNAME = other");
  CHECK(test::must(forced.value("HOSTNAME")) == "node7");
  CHECK(forced.warnings().size() == 1);
}

TEST_CASE_METHOD(Site, "a sealed text opens no file and runs no command") {
  const std::string other = folder.write("other.conf", "X = 2");
  sources.sealed_text =
      fmt::format("X = 1\nLOCAL_CONFIG_FILE = {}\nLOCAL_CONFIG_DIR = {}", other, folder.path());
  CHECK(value("X = 3") == "1");
  for (const std::string& line : {"include : " + other, std::string("include command : /bin/true"),
                                  "include command into " + other + " : /bin/true"}) {
    sources.sealed_text = line;
    CHECK(mentions(load_error(""), "may not include"));
  }
}

TEST_CASE_METHOD(Site, "AUTO_USE applies a template if its condition holds") {
  CHECK(value("AUTO_USE_FEATURE_StaticSlots = $(DETECTED_CPUS) > 8", "NUM_SLOTS_TYPE_1") == "16");
  CHECK(value("AUTO_USE_FEATURE_StaticSlots = $(DETECTED_CPUS) > 80", "NUM_SLOTS_TYPE_1").empty());
}

TEST_CASE_METHOD(Site, "an encoded configuration carries the variables that it reads, and no others") {
  sources.environment = {{"SITE", "north"}, {"SECRET", "hunter2"}};
  const std::string bytes = config("X = $ENV(SITE) $RANDOM_INTEGER(0, 1000000)\nwarning : careful").encode();
  CHECK(!mentions(bytes, "hunter2"));
  const Config copy = test::must(decode(bytes));
  CHECK(test::must(copy.value("X")) == value("X = $ENV(SITE) $RANDOM_INTEGER(0, 1000000)"));
  CHECK(relative(copy.warnings().at(0).describe()) == "main.conf:2: warning: careful");
  CHECK(!decode(bytes.substr(0, bytes.size() - 3)));
  CHECK(!decode(""));
}

TEST_CASE_METHOD(Site, "the name service is asked once, and only for a macro that is used") {
  int questions = 0;
  host.user = [&] { return ++questions == 1 ? "ann" : "changed"; };
  host.condor_home = [&] {
    ++questions;
    return "";
  };
  (void)settings("NUM_CPUS = 2");
  CHECK(value("USERNAME = bob\nX = $(USERNAME)") == "bob");
  CHECK(questions == 0);

  const Config loaded = config("X = $(username) $(USER$(Y))\nY = NAME");
  CHECK(test::must(loaded.value("X")) == "ann ann");
  CHECK(questions == 1);
  CHECK(!loaded.find("TILDE"));
  CHECK(test::must(test::must(decode(loaded.encode())).value("USERNAME")) == "ann");
  CHECK(questions == 2);
}

}  // namespace startd::config
