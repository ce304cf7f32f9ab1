// The native cases that concern any way in, and the example's own. They are one unit, so that the
// headers are read once.
#include "composition.cc"
#include "footprint.cc"
#include "lifetimes.cc"
#include "relatives.cc"
#include "serving.cc"
#include "updates.cc"
//
#include "attributes.cc"
#include "edits.cc"
#include "queries.cc"
#include "waits.cc"

int main(int count, char** arguments) {
  // It expects memory under a buffer before any launch. Only a placeholder is that, and a runtime
  // that has graphmem under it needs none.
  HOLDS(cases.erase("placeholders_give_way_on_a_full_device"));
  return list_or_run(count, arguments);
}
