// Every microarchitecture the agent knows. To teach it a processor, add a row; the first row that matches
// wins.
//
// Names follow archspec's spelling where it has one. The years are model-labelled, not measured: each is
// meant to be that of the microarchitecture's first product.
#pragma once

#include <string_view>

namespace startd::probes {

struct Microarchitecture {
  std::string_view vendor;  // CpuVendor
  // Hexadecimal numbers and ranges. Arm and POWER have no family; their model is the part number or
  // generation.
  std::string_view families;
  std::string_view models;  // "55/5-7" is model 0x55 in steppings 5 to 7
  std::string_view name;
  int year = 0;
  std::string_view target;  // for GCC's -march on x86, its -mcpu elsewhere; empty if it has none
  // The features that code built for the target may use. "+name" adds those of another row.
  std::string_view needs;
};

inline constexpr std::string_view kIntel = "GenuineIntel";
inline constexpr std::string_view kAmd = "AuthenticAMD";
inline constexpr std::string_view kHygon = "HygonGenuine";
inline constexpr std::string_view kCentaur = "CentaurHauls";  // also stands for Zhaoxin's own "Shanghai"

// clang-format off
inline constexpr Microarchitecture kMicroarchitectures[] = {
  {kIntel, "f", "0-2",                   "netburst",         2000, "pentium4",         "sse2"},
  {kIntel, "f", "3-6",                   "netburst",         2000, "nocona",           "lm pni"},
  {kIntel, "6", "09 0d 15",              "pentium_m",        2003, "pentium-m",        "sse2"},
  {kIntel, "6", "0e",                    "yonah",            2006, "prescott",         "pni"},
  {kIntel, "6", "0f 16",                 "core",             2006, "core2",            "lm pni ssse3 cx16"},
  {kIntel, "6", "17 1d",                 "penryn",           2007, "core2",            "+core"},
  {kIntel, "6", "1a 1e 1f 2e",           "nehalem",          2008, "nehalem",          "+core sse4_1 sse4_2 popcnt"},
  {kIntel, "6", "25 2c 2f",              "westmere",         2010, "westmere",         "+nehalem pclmulqdq"},
  {kIntel, "6", "2a 2d",                 "sandybridge",      2011, "sandybridge",      "+westmere avx"},
  {kIntel, "6", "3a 3e",                 "ivybridge",        2012, "ivybridge",        "+sandybridge f16c rdrand"},
  {kIntel, "6", "3c 3f 45 46",           "haswell",          2013, "haswell",          "+ivybridge avx2 bmi1 bmi2 abm fma movbe"},
  {kIntel, "6", "3d 47 4f 56",           "broadwell",        2014, "broadwell",        "+haswell adx rdseed"},
  {kIntel, "6", "4e 5e",                 "skylake",          2015, "skylake",          "+broadwell aes"},
  {kIntel, "6", "8e/0-9 9e/0-9",         "kabylake",         2016, "skylake",          "+skylake"},
  {kIntel, "6", "8e/a 9e",               "coffeelake",       2017, "skylake",          "+skylake"},
  {kIntel, "6", "8e",                    "whiskeylake",      2018, "skylake",          "+skylake"},
  {kIntel, "6", "a5 a6",                 "cometlake",        2019, "skylake",          "+skylake"},
  {kIntel, "6", "55/0-4",                "skylake_avx512",   2017, "skylake-avx512",   "+skylake avx512f avx512cd avx512bw avx512dq avx512vl"},
  {kIntel, "6", "55/5-9",                "cascadelake",      2019, "cascadelake",      "+skylake_avx512 avx512_vnni"},
  {kIntel, "6", "55",                    "cooperlake",       2020, "cooperlake",       "+cascadelake avx512_bf16"},
  {kIntel, "6", "66",                    "cannonlake",       2018, "cannonlake",       "+skylake_avx512 avx512vbmi avx512ifma sha_ni"},
  {kIntel, "6", "7d 7e 9d",              "icelake",          2019, "icelake-client",   "+cannonlake avx512_vnni avx512_vbmi2 avx512_bitalg avx512_vpopcntdq gfni vaes vpclmulqdq"},
  {kIntel, "6", "6a 6c",                 "icelake",          2019, "icelake-server",   "+icelake"},
  {kIntel, "6", "8c 8d",                 "tigerlake",        2020, "tigerlake",        "+icelake avx512_vp2intersect"},
  {kIntel, "6", "a7 a8",                 "rocketlake",       2021, "rocketlake",       "+icelake"},
  {kIntel, "6", "97 9a",                 "alderlake",        2021, "alderlake",        "+skylake avx_vnni sha_ni gfni vaes vpclmulqdq"},
  {kIntel, "6", "b7 ba bf",              "raptorlake",       2022, "raptorlake",       "+alderlake"},
  {kIntel, "6", "d7",                    "bartlettlake",     2025, "raptorlake",       "+alderlake"},
  {kIntel, "6", "aa ac",                 "meteorlake",       2023, "meteorlake",       "+alderlake"},
  {kIntel, "6", "b5",                    "arrowlake",        2024, "meteorlake",       "+alderlake"},  // has Meteor Lake's cores
  {kIntel, "6", "c5",                    "arrowlake",        2024, "arrowlake",        "+alderlake"},
  {kIntel, "6", "c6",                    "arrowlake",        2024, "arrowlake-s",      "+alderlake"},
  {kIntel, "6", "bd",                    "lunarlake",        2024, "lunarlake",        "+alderlake"},
  {kIntel, "6", "cc",                    "pantherlake",      2026, "pantherlake",      "+alderlake"},
  {kIntel, "6", "d5",                    "wildcatlake",      2026, "pantherlake",      "+alderlake"},
  {kIntel, "12", "01 03",                "novalake",         2026, "novalake",         "+icelake avx_vnni avx512_bf16 avx512_fp16"},
  {kIntel, "6", "8f",                    "sapphirerapids",   2023, "sapphirerapids",   "+icelake avx_vnni avx512_bf16 avx512_fp16 amx_tile amx_int8 amx_bf16"},
  {kIntel, "6", "cf",                    "emeraldrapids",    2023, "emeraldrapids",    "+sapphirerapids"},
  {kIntel, "6", "ad",                    "graniterapids",    2024, "graniterapids",    "+sapphirerapids"},
  {kIntel, "6", "ae",                    "graniterapids",    2024, "graniterapids-d",  "+sapphirerapids"},
  {kIntel, "13", "01",                   "diamondrapids",    2026, "diamondrapids",    "+sapphirerapids"},
  {kIntel, "6", "1c 26",                 "bonnell",          2008, "bonnell",          "+core movbe"},
  {kIntel, "6", "27 35 36",              "saltwell",         2011, "bonnell",          "+bonnell"},
  {kIntel, "6", "37 4a 4d 5a 5d",        "silvermont",       2013, "silvermont",       "+westmere movbe rdrand"},
  {kIntel, "6", "4c 6e 75",              "airmont",          2015, "silvermont",       "+silvermont"},
  {kIntel, "6", "5c 5f",                 "goldmont",         2016, "goldmont",         "+silvermont aes sha_ni rdseed"},
  {kIntel, "6", "7a",                    "goldmont_plus",    2017, "goldmont-plus",    "+goldmont"},
  {kIntel, "6", "86 8a 96 9c",           "tremont",          2020, "tremont",          "+goldmont gfni"},
  {kIntel, "6", "be",                    "gracemont",        2021, "alderlake",        "+alderlake"},
  {kIntel, "6", "af",                    "sierraforest",     2024, "sierraforest",     "+alderlake"},
  {kIntel, "6", "b6",                    "grandridge",       2024, "grandridge",       "+alderlake"},
  {kIntel, "6", "dd",                    "clearwaterforest", 2026, "clearwaterforest", "+alderlake"},
  // GCC 15 dropped its targets for the Xeon Phi.
  {kIntel, "6", "57",                    "mic_knl",          2016, "broadwell",        "+broadwell"},
  {kIntel, "6", "85",                    "mic_knm",          2017, "broadwell",        "+broadwell"},

  {kAmd, "f 11", "0-ff",                 "k8",               2003, "k8",               "lm 3dnow"},
  {kAmd, "10 12", "0-ff",                "k10",              2007, "amdfam10",         "+k8 pni sse4a cx16 abm popcnt"},
  {kAmd, "14", "0-ff",                   "bobcat",           2011, "btver1",           "+core sse4a abm popcnt"},
  {kAmd, "16", "00-2f",                  "jaguar",           2013, "btver2",           "+sandybridge sse4a abm aes bmi1 f16c movbe"},
  {kAmd, "16", "30-ff",                  "puma",             2014, "btver2",           "+jaguar"},
  {kAmd, "15", "00 01",                  "bulldozer",        2011, "bdver1",           "+sandybridge sse4a abm aes fma4 xop"},
  {kAmd, "15", "02-2f",                  "piledriver",       2012, "bdver2",           "+bulldozer bmi1 tbm f16c fma"},
  {kAmd, "15", "30-5f",                  "steamroller",      2014, "bdver3",           "+piledriver"},
  {kAmd, "15", "60-ff",                  "excavator",        2015, "bdver4",           "+piledriver avx2 bmi2 movbe"},
  {kAmd, "17", "08 18",                  "zen+",             2018, "znver1",           "+zen"},
  {kAmd, "17", "00-2f 50-5f",            "zen",              2017, "znver1",           "+skylake sse4a sha_ni"},
  {kAmd, "17", "30-ff",                  "zen2",             2019, "znver2",           "+zen"},
  {kAmd, "19", "40-4f",                  "zen3+",            2022, "znver3",           "+zen3"},
  {kAmd, "19", "00-0f 20-5f",            "zen3",             2020, "znver3",           "+zen vaes vpclmulqdq"},
  {kAmd, "19", "10-1f 60-af",            "zen4",             2022, "znver4",           "+icelake sse4a avx512_bf16"},
  {kAmd, "1a", "00-4f 60-7f d0-d7",      "zen5",             2024, "znver5",           "+zen4 avx_vnni avx512_vp2intersect"},
  {kAmd, "1a", "50-5f 80-af c0-cf d8-ef", "zen6",            2026, "znver6",           "+zen5 avx512_fp16"},

  {kHygon, "18", "00-03",                "dhyana",           2018, "znver1",           "+zen"},
  {kHygon, "18", "04-07",                "c86_4g",           2023, "znver1",           "+zen"},

  {kCentaur, "6", "0f/0-d",              "isaiah",           2008, "nano",             "+core"},
  {kCentaur, "6", "0f 19",               "zhangjiang",       2015, "",                 ""},
  {kCentaur, "7", "0b 1b",               "wudaokou",         2017, "",                 ""},
  {kCentaur, "7", "3b",                  "lujiazui",         2019, "lujiazui",         "+westmere aes abm bmi1 bmi2 movbe adx rdrand rdseed"},
  {kCentaur, "7", "5b",                  "yongfeng",         2022, "yongfeng",         "+skylake sha_ni"},
  {kCentaur, "7", "6b",                  "shijidadao",       2023, "shijidadao",       "+yongfeng"},

  {"ARM", "0", "d03",                    "cortex_a53",       2014, "cortex-a53",       "asimd crc32"},
  {"ARM", "0", "d07",                    "cortex_a57",       2014, "cortex-a57",       "+cortex_a53"},
  {"ARM", "0", "d08",                    "cortex_a72",       2016, "cortex-a72",       "+cortex_a53"},
  {"ARM", "0", "d09",                    "cortex_a73",       2016, "cortex-a73",       "+cortex_a53"},
  {"ARM", "0", "d05",                    "cortex_a55",       2017, "cortex-a55",       "+neoverse_n1"},
  {"ARM", "0", "d0a",                    "cortex_a75",       2018, "cortex-a75",       "+neoverse_n1"},
  {"ARM", "0", "d0b d0e",                "cortex_a76",       2018, "cortex-a76",       "+neoverse_n1"},
  {"ARM", "0", "d0d",                    "cortex_a77",       2019, "cortex-a77",       "+neoverse_n1"},
  {"ARM", "0", "d41 d42 d4b",            "cortex_a78",       2020, "cortex-a78",       "+neoverse_n1"},
  {"ARM", "0", "d44 d4c",                "cortex_x1",        2020, "cortex-x1",        "+neoverse_n1"},
  {"ARM", "0", "d46",                    "cortex_a510",      2021, "cortex-a510",      "+neoverse_n2"},
  {"ARM", "0", "d47",                    "cortex_a710",      2021, "cortex-a710",      "+neoverse_n2"},
  {"ARM", "0", "d48",                    "cortex_x2",        2021, "cortex-x2",        "+neoverse_n2"},
  {"ARM", "0", "d4d",                    "cortex_a715",      2022, "cortex-a715",      "+neoverse_n2"},
  {"ARM", "0", "d4e",                    "cortex_x3",        2022, "cortex-x3",        "+neoverse_n2"},
  {"ARM", "0", "d80 d88",                "cortex_a520",      2023, "cortex-a520",      "+neoverse_n2"},
  {"ARM", "0", "d81 d89",                "cortex_a720",      2023, "cortex-a720",      "+neoverse_n2"},
  {"ARM", "0", "d82",                    "cortex_x4",        2023, "cortex-x4",        "+neoverse_n2"},
  {"ARM", "0", "d87",                    "cortex_a725",      2024, "cortex-a725",      "+neoverse_n2"},
  {"ARM", "0", "d85",                    "cortex_x925",      2024, "cortex-x925",      "+neoverse_n2"},
  {"ARM", "0", "d0c",                    "neoverse_n1",      2019, "neoverse-n1",      "+cortex_a53 atomics asimdrdm asimdhp asimddp"},
  {"ARM", "0", "d4a",                    "neoverse_e1",      2019, "neoverse-e1",      "+neoverse_n1"},
  {"ARM", "0", "d40",                    "neoverse_v1",      2021, "neoverse-v1",      "+neoverse_n1 sve i8mm bf16"},
  {"ARM", "0", "d49",                    "neoverse_n2",      2021, "neoverse-n2",      "+neoverse_v1 sve2"},
  {"ARM", "0", "d4f",                    "neoverse_v2",      2023, "neoverse-v2",      "+neoverse_n2"},
  {"ARM", "0", "d8e",                    "neoverse_n3",      2025, "neoverse-n3",      "+neoverse_n2"},
  {"ARM", "0", "d84",                    "neoverse_v3",      2025, "neoverse-v3",      "+neoverse_n2"},
  {"ARM", "0", "d83",                    "neoverse_v3ae",    2025, "neoverse-v3ae",    "+neoverse_n2"},
  {"Microsoft", "0", "d49",              "neoverse_n2",      2021, "neoverse-n2",      "+neoverse_v1 sve2"},
  {"APM", "0", "000",                    "xgene",            2014, "xgene1",           "asimd"},
  {"Ampere", "0", "ac3",                 "ampere1",          2023, "ampere1",          "+neoverse_n1 aes sha3 i8mm bf16"},
  {"Ampere", "0", "ac4",                 "ampere1a",         2024, "ampere1a",         "+ampere1"},
  {"Ampere", "0", "ac5",                 "ampere1b",         2025, "ampere1b",         "+ampere1"},
  {"Broadcom", "0", "516",               "thunderx2",        2018, "thunderx2t99",     "+cortex_a53 aes atomics asimdrdm"},
  {"Cavium", "0", "0a0-0a3",             "thunderx",         2016, "thunderx",         "+cortex_a53 aes"},
  {"Cavium", "0", "0af",                 "thunderx2",        2018, "thunderx2t99",     "+cortex_a53 aes atomics asimdrdm"},
  {"Cavium", "0", "0b0-0b6",             "octeontx2",        2019, "octeontx2",        "+thunderx2"},
  {"Cavium", "0", "0b8",                 "thunderx3",        2020, "thunderx3t110",    "+thunderx2"},
  {"Fujitsu", "0", "001",                "a64fx",            2019, "a64fx",            "+cortex_a53 atomics asimdhp sve"},
  {"HiSilicon", "0", "d01",              "tsv110",           2019, "tsv110",           "+neoverse_n1 aes"},
  {"Nvidia", "0", "000 003",             "denver",           2014, "",                 ""},
  {"Nvidia", "0", "004",                 "carmel",           2018, "carmel",           "+thunderx2 asimdhp"},
  {"Nvidia", "0", "010",                 "olympus",          2026, "olympus",          "+neoverse_n2"},
  {"Phytium", "0", "660-663",            "ftc66x",           2017, "",                 ""},
  {"Qualcomm", "0", "c00",               "falkor",           2017, "falkor",           "+cortex_a53 aes asimdrdm"},
  {"Qualcomm", "0", "001",               "oryon",            2024, "oryon-1",          "+ampere1"},
  {"Apple", "0", "020-029",              "m1",               2020, "apple-m1",         "+neoverse_n1 aes sha3"},
  {"Apple", "0", "030-039",              "m2",               2022, "apple-m2",         "+m1 i8mm bf16"},
  {"Apple", "0", "042-049",              "m3",               2023, "apple-m3",         "+m2"},
  {"Apple", "0", "052-059",              "m4",               2024, "apple-m4",         "+m2"},

  {"IBM", "0", "5",                      "power5",           2004, "power5",           ""},
  {"IBM", "0", "6",                      "power6",           2007, "power6",           "altivec"},
  {"IBM", "0", "7",                      "power7",           2010, "power7",           "altivec"},
  {"IBM", "0", "8",                      "power8",           2014, "power8",           "altivec"},
  {"IBM", "0", "9",                      "power9",           2017, "power9",           "altivec"},
  {"IBM", "0", "a",                      "power10",          2021, "power10",          "altivec"},
  {"IBM", "0", "b",                      "power11",          2025, "power11",          "altivec"},

  // Where each vendor's next processors will be numbered. These get no name, and the vendor's newest year.
  {kIntel, "6", "8a-ff"},
  {kIntel, "10-ffff", "0-ff"},
  {kAmd, "19-ffff", "0-ff"},
  {kHygon, "18-ffff", "0-ff"},
  {kCentaur, "7-ffff", "0-ff"},
  {"ARM", "0", "d50-fff"},
  {"Microsoft", "0", "0-fff"},
  {"Ampere", "0", "0-fff"},
  {"Cavium", "0", "0b9-fff"},
  {"Fujitsu", "0", "0-fff"},
  {"HiSilicon", "0", "d02-fff"},
  {"Nvidia", "0", "005-fff"},
  {"Phytium", "0", "664-fff"},
  {"Qualcomm", "0", "002-0ff"},
  {"Apple", "0", "03a-fff"},
  {"IBM", "0", "c-fff"},
};
// clang-format on

}  // namespace startd::probes
