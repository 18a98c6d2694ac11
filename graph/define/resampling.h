// Where each position of a resized axis takes its value from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "tensor/layout.h"

namespace partita {

struct Tap {
  int64_t position;
  double weight;
};

class Resampling {
 public:
  // From the attributes of the operator Resample, for an axis of `size`.
  Resampling(const Attributes& attributes, int64_t size);

  bool nearest() const { return mode_ == "nearest"; }
  Reach reach() const;
  // None if the position lies outside the region of a crop.
  std::vector<Tap> TapsOf(int64_t position) const;

 private:
  bool Repeats() const;
  double Coordinate(double position) const;
  int64_t Nearest(double coordinate) const;
  double Weight(double distance) const;
  double Radius() const { return nearest() ? 1 : (mode_ == "linear" ? 1 : 2) / sharpness_; }

  std::string mode_;
  std::string rounding_;
  std::string transformation_;
  int64_t size_;
  int64_t count_;
  double scale_;
  std::vector<double> region_;
  double cubic_;
  double sharpness_;  // Below 1, the filter is stretched against aliasing.
  bool excludes_outside_;
};

}  // namespace partita
