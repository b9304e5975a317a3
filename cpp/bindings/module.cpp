// Built once for each instruction set, under the name that GRIDPROJ_MODULE gives.
#include "bindings/bindings.hpp"

PYBIND11_MODULE(GRIDPROJ_MODULE, module) {
  gridproj::bind_support(module);
  gridproj::bind_geometry(module);
  gridproj::bind_projection(module);
  gridproj::bind_superpoints(module);
  gridproj::bind_voxels(module);
  gridproj::bind_blocks(module);
  gridproj::bind_surfaces(module);
  gridproj::bind_nn(module);
  gridproj::bind_text(module);
}
