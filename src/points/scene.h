#pragma once

#include "points/recipe.h"

namespace onecopy::points {

// This part of a sample's points comes from one file.
struct Scan {
  size_t file;  // among the scene's
  const Layout* layout;
  std::optional<SweepRecord> sweep = std::nullopt;
  bool drops_near = false;
};

struct PastedObject {
  Box box;
  const Layout* layout;
  std::string points;  // measured from the box's position
};

// The points within `box` turn about its position, and are then shifted.
struct ObjectMove {
  Box box;
  Turn turn = {};
  std::array<float, 3> shift = {};
};

// These are the draws that the frameworks keep in a sample's metadata.
struct GlobalDraws {
  double angle = 0;
  double scale = 1;
  std::array<double, 3> shift{};
  bool mirrors_y = false;
  bool mirrors_x = false;
};

// A scene is a sample whose boxes are finished, and of whose points none has been read. It refers to its
// recipe.
struct Scene {
  // Draws all but the order of the points. It throws an Error for what only the framework can make.
  Scene(const Recipe& recipe, uint64_t epoch, uint64_t key);

  pipeline::Random random;  // goes on with that order
  size_t row;
  std::string note;
  std::vector<std::string> files;
  std::vector<Scan> scans;
  std::vector<PastedObject> pasted;
  std::vector<ObjectMove> moves;
  // At the end a point, as a row, is multiplied by the first three rows of this, and the fourth is added.
  std::array<std::array<double, 3>, 4> affine{};
  GlobalDraws draws;
  std::vector<Instance> instances;

 private:
  void start(const Recipe& recipe, FrameRecord& frame);
  void add_sweeps(const Recipe& recipe, const Sweeps& sweeps, const FrameRecord& frame);
  void apply(const Paste& paste, const FrameRecord& frame);
  void apply(const ObjectNoise& noise, const FrameRecord& frame);
  void apply(const GlobalMove& move, const FrameRecord& frame);
  void apply(const Mirror& mirror, const FrameRecord& frame);
  void apply(const BoxFilter& filter, const FrameRecord& frame);
  void apply(const LabelFilter& filter, const FrameRecord& frame);
};

}  // namespace onecopy::points
