// User objects, whose destructors run when the last graph or exec that has them is gone.
#include "graph.h"

namespace stand_in {
namespace {

auto& user_objects = *new Handles<hipUserObject_t, std::shared_ptr<void>>;

}  // namespace
}  // namespace stand_in

using namespace stand_in;

hipError_t hipUserObjectCreate(hipUserObject_t* object, void* data, hipHostFn_t destroy,
                               unsigned references, unsigned flags) {
  constexpr unsigned kNoDestructorSync = 1;
  return api([&] {
    require(object && destroy && references == 1 && flags == kNoDestructorSync);
    *object = user_objects.add(std::shared_ptr<void>(data, destroy));
  });
}

hipError_t hipUserObjectRelease(hipUserObject_t object, unsigned references) {
  return api([&] { require(references == 1 && user_objects.erase(object)); });
}

hipError_t hipGraphRetainUserObject(hipGraph_t graph, hipUserObject_t object, unsigned references,
                                    unsigned flags) {
  return api([&] {
    require(references > 0 && flags == 0);
    find_graph(graph).objects.push_back(user_objects.get(object));
  });
}
