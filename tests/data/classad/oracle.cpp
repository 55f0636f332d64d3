// Answers one expression per line with HTCondor's own library, set up as in its daemons. record.py builds it.
// Usage: oracle [MY_AD [TARGET_AD]], each an ad in new syntax.
#include <classad/classad_distribution.h>

#include <iostream>

// From libcondor_utils, which installs no headers. It adds stringListMember(), split() and more.
bool config_ex(int options);
void ClassAdReconfig();

int main(int argc, char** argv) {
  config_ex(0);
  ClassAdReconfig();
  classad::ClassAdParser parser;
  classad::ClassAd* my = parser.ParseClassAd(argc > 1 ? argv[1] : "[]");
  if (argc > 2) new classad::MatchClassAd(my, parser.ParseClassAd(argv[2]));
  for (std::string line; std::getline(std::cin, line);) {
    std::string answer = "PARSE_ERROR";
    if (classad::ExprTree* tree = classad::ClassAdParser().ParseExpression(line, true)) {
      tree->SetParentScope(my);
      classad::EvalState state;
      state.SetScopes(my);
      classad::Value value;
      answer = tree->Evaluate(state, value) ? "" : "EVAL_FAILED";
      if (answer.empty()) classad::ClassAdUnParser().Unparse(answer, value);
    }
    std::cout << answer << std::endl;
  }
}
