// Which tile of a compact image each cluster gets, and which way it faces there.
#pragma once

#include <vector>

#include "projection/contacts.hpp"
#include "projection/discretize.hpp"

namespace gridproj {

// Swaps tiles within the grid, so that clusters with many links share an edge.
void arrange_tiles(std::vector<Cell>& tiles, int grid, const Contacts& contacts);

// Turns and mirrors each cluster's part of a layout, so that its links lead to where their other
// ends are. Each part is centred, and about as wide as a tile of side 1.
void face_neighbours(Layout& layout, const std::vector<int>& ends, const std::vector<Cell>& tiles,
                     const Contacts& contacts);

}  // namespace gridproj
