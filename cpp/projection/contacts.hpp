// Where clusters touch.
#pragma once

#include <vector>

#include "support/arrays.hpp"

namespace gridproj {

// Two neighbours in different clusters, by their places in the cloud.
struct Crossing {
  int from, to;
};

// The links between two clusters.
struct Contact {
  int from, to;
  int begin, end;  // among the links
};

struct Contacts {
  std::vector<Contact> pairs;
  std::vector<Crossing> links;
};

// Links each two points of different clusters that lie within the radius of both. Cluster c is
// cloud[ends[c] .. ends[c + 1]).
Contacts find_contacts(const Cloud& cloud, const std::vector<int>& ends, const float* radii);

}  // namespace gridproj
