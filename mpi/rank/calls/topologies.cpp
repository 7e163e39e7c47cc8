// Cartesian and graph topologies. Ranks are never reordered.
#include <numeric>

#include "mpi/rank/objects/communicator.h"

namespace hkc::mpi {
namespace {

const Topology& topology_of(MPI_Comm comm, int kind) {
  require(object(comm).topology.kind == kind, MPI_ERR_TOPOLOGY, "the communicator has no such topology");
  return object(comm).topology;
}

int count_cells(const std::vector<int>& dimensions, const Communicator& within) {
  int64_t cells = 1;
  for (const int size : dimensions) {
    require(size > 0 && (cells *= size) <= within.size(), MPI_ERR_DIMS,
            "the grid does not fit the communicator");
  }
  return static_cast<int>(cells);
}

std::vector<int> coordinates_of(const Topology& grid, int rank) {
  std::vector<int> coordinates(grid.dimensions.size());
  for (size_t axis = coordinates.size(); axis-- > 0; rank /= grid.dimensions[axis])
    coordinates[axis] = rank % grid.dimensions[axis];
  return coordinates;
}

// MPI_PROC_NULL beyond an edge.
int rank_at(const Topology& grid, const std::vector<int>& coordinates) {
  int rank = 0;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    const int size = grid.dimensions[axis];
    if (!grid.periods[axis] && (coordinates[axis] < 0 || coordinates[axis] >= size)) return MPI_PROC_NULL;
    rank = rank * size + (coordinates[axis] % size + size) % size;
  }
  return rank;
}

int shifted(const Topology& grid, int rank, size_t axis, int distance) {
  std::vector<int> coordinates = coordinates_of(grid, rank);
  coordinates[axis] += distance;
  return rank_at(grid, coordinates);
}

std::vector<int> neighbours_in_graph(const Topology& graph, int rank) {
  require(static_cast<size_t>(rank) < graph.index.size(), MPI_ERR_RANK, "the rank is not in the graph");
  return {graph.edges.begin() + (rank == 0 ? 0 : graph.index[rank - 1]),
          graph.edges.begin() + graph.index[rank]};
}

MPI_Comm with_topology(Communicator& parent, std::vector<int> members, Topology topology) {
  const Ref<Communicator> child = parent.make_child(parent.next_context(), make_members(std::move(members)));
  if (!child) return MPI_COMM_NULL;
  if (topology.kind == MPI_GRAPH)
    topology.destinations = topology.sources = neighbours_in_graph(topology, child->rank);
  for (size_t axis = 0; axis < topology.dimensions.size(); ++axis) {
    for (const int distance : {-1, 1})
      topology.sources.push_back(shifted(topology, child->rank, axis, distance));
    topology.destinations = topology.sources;
  }
  child->topology = std::move(topology);
  return share(*child);
}

std::vector<int> first_members(const Communicator& parent, int count) {
  require(count >= 0 && count <= parent.size(), MPI_ERR_ARG, "the graph does not fit the communicator");
  return {parent.local->begin(), parent.local->begin() + count};
}

std::vector<int> take_ranks(const int* from, int count, const Communicator& within) {
  std::vector<int> ranks = take_list(from, count);
  for (const int rank : ranks) within.world_rank_of(rank);
  return ranks;
}

}  // namespace

void api::Topo_test(MPI_Comm comm, int* kind) { *kind = object(comm).topology.kind; }

void api::Cart_create(MPI_Comm comm, int axes, const int dimensions[], const int periods[], int,
                      MPI_Comm* made) {
  Communicator& parent = intracommunicator(comm);
  Topology grid{
      .kind = MPI_CART, .dimensions = take_list(dimensions, axes), .periods = take_list(periods, axes)};
  for (int& period : grid.periods) period = period != 0;
  *made = with_topology(parent, first_members(parent, count_cells(grid.dimensions, parent)), grid);
}

void api::Cart_map(MPI_Comm comm, int axes, const int dimensions[], const int[], int* rank) {
  *rank = object(comm).rank < count_cells(take_list(dimensions, axes), object(comm)) ? object(comm).rank
                                                                                     : MPI_UNDEFINED;
}

void api::Cart_sub(MPI_Comm comm, const int kept[], MPI_Comm* made) {
  const Topology& grid = topology_of(comm, MPI_CART);
  Communicator& parent = object(comm);
  Topology part{.kind = MPI_CART};
  for (size_t axis = 0; axis < grid.dimensions.size(); ++axis) {
    if (kept[axis]) part.dimensions.push_back(grid.dimensions[axis]);
    if (kept[axis]) part.periods.push_back(grid.periods[axis]);
  }
  const auto dropped = [&](int rank) {
    std::vector<int> coordinates = coordinates_of(grid, rank);
    for (size_t axis = 0; axis < coordinates.size(); ++axis) coordinates[axis] *= kept[axis] == 0;
    return coordinates;
  };
  std::vector<int> members;
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (dropped(rank) == dropped(parent.rank)) members.push_back(parent.peers()[rank]);
  }
  *made = with_topology(parent, std::move(members), std::move(part));
}

void api::Cartdim_get(MPI_Comm comm, int* axes) {
  *axes = static_cast<int>(topology_of(comm, MPI_CART).dimensions.size());
}

void api::Cart_coords(MPI_Comm comm, int rank, int room, int coordinates[]) {
  object(comm).world_rank_of(rank);
  give_list(coordinates_of(topology_of(comm, MPI_CART), rank), room, coordinates);
}

void api::Cart_get(MPI_Comm comm, int room, int dimensions[], int periods[], int coordinates[]) {
  give_list(topology_of(comm, MPI_CART).dimensions, room, dimensions);
  give_list(topology_of(comm, MPI_CART).periods, room, periods);
  Cart_coords(comm, object(comm).rank, room, coordinates);
}

void api::Cart_rank(MPI_Comm comm, const int coordinates[], int* rank) {
  const Topology& grid = topology_of(comm, MPI_CART);
  *rank = rank_at(grid, take_list(coordinates, static_cast<int>(grid.dimensions.size())));
  require(*rank != MPI_PROC_NULL, MPI_ERR_ARG, "the coordinates are outside the grid");
}

void api::Cart_shift(MPI_Comm comm, int axis, int distance, int* source, int* destination) {
  const Topology& grid = topology_of(comm, MPI_CART);
  require(static_cast<size_t>(axis) < grid.dimensions.size(), MPI_ERR_DIMS, "the grid has no such dimension");
  *source = shifted(grid, object(comm).rank, axis, -distance);
  *destination = shifted(grid, object(comm).rank, axis, distance);
}

void api::Graph_create(MPI_Comm comm, int nodes, const int index[], const int edges[], int, MPI_Comm* made) {
  Communicator& parent = intracommunicator(comm);
  Topology graph{.kind = MPI_GRAPH, .index = take_list(index, nodes)};
  require(std::ranges::is_sorted(graph.index) && (nodes == 0 || index[0] >= 0), MPI_ERR_ARG,
          "the index falls");
  graph.edges = take_list(edges, nodes == 0 ? 0 : index[nodes - 1]);
  for (const int edge : graph.edges)
    require(edge >= 0 && edge < nodes, MPI_ERR_RANK, "an edge leaves the graph");
  *made = with_topology(parent, first_members(parent, nodes), std::move(graph));
}

void api::Graph_map(MPI_Comm comm, int nodes, const int[], const int[], int* rank) {
  *rank = object(comm).rank < nodes ? object(comm).rank : MPI_UNDEFINED;
}

void api::Graphdims_get(MPI_Comm comm, int* nodes, int* edges) {
  *nodes = static_cast<int>(topology_of(comm, MPI_GRAPH).index.size());
  *edges = static_cast<int>(topology_of(comm, MPI_GRAPH).edges.size());
}

void api::Graph_get(MPI_Comm comm, int index_room, int edge_room, int index[], int edges[]) {
  give_list(topology_of(comm, MPI_GRAPH).index, index_room, index);
  give_list(topology_of(comm, MPI_GRAPH).edges, edge_room, edges);
}

void api::Graph_neighbors_count(MPI_Comm comm, int rank, int* count) {
  *count = static_cast<int>(neighbours_in_graph(topology_of(comm, MPI_GRAPH), rank).size());
}

void api::Graph_neighbors(MPI_Comm comm, int rank, int room, int neighbours[]) {
  give_list(neighbours_in_graph(topology_of(comm, MPI_GRAPH), rank), room, neighbours);
}

void api::Dist_graph_create_adjacent(MPI_Comm comm, int in, const int sources[], const int source_weights[],
                                     int out, const int destinations[], const int destination_weights[],
                                     MPI_Info, int, MPI_Comm* made) {
  Communicator& parent = intracommunicator(comm);
  Topology graph{MPI_DIST_GRAPH, take_ranks(sources, in, parent), take_ranks(destinations, out, parent)};
  graph.weighted = source_weights != MPI_UNWEIGHTED && destination_weights != MPI_UNWEIGHTED;
  if (graph.weighted) graph.source_weights = take_list(source_weights, in);
  if (graph.weighted) graph.destination_weights = take_list(destination_weights, out);
  *made = with_topology(parent, *parent.local, std::move(graph));
}

// Each edge is sent to both of its ends.
void api::Dist_graph_create(MPI_Comm comm, int count, const int sources[], const int degrees[],
                            const int destinations[], const int weights[], MPI_Info, int, MPI_Comm* made) {
  Communicator& parent = intracommunicator(comm);
  Topology graph{.kind = MPI_DIST_GRAPH, .weighted = weights != MPI_UNWEIGHTED};
  std::vector<std::vector<int>> for_rank(
      parent.size());  // Triples: whether it leads out, the other end, weight.
  for (int node = 0, edge = 0; node < count; ++node) {
    for (int left = degrees[node]; left > 0; --left, ++edge) {
      const int ends[] = {destinations[edge], sources[node]};
      take_ranks(ends, 2, parent);
      for (const int outward : {0, 1}) {
        for (const int number : {outward, ends[1 - outward], graph.weighted ? weights[edge] : 0})
          for_rank[ends[outward]].push_back(number);
      }
    }
  }
  std::vector<int> sent, sent_counts, sent_places;
  for (const std::vector<int>& triples : for_rank) {
    sent_places.push_back(static_cast<int>(sent.size()));
    sent_counts.push_back(static_cast<int>(triples.size()));
    sent.insert(sent.end(), triples.begin(), triples.end());
  }
  std::vector<int> counts(parent.size()), places(parent.size());
  Alltoall(sent_counts.data(), 1, MPI_INT, counts.data(), 1, MPI_INT, comm);
  std::exclusive_scan(counts.begin(), counts.end(), places.begin(), 0);
  std::vector<int> triples(places.back() + counts.back());
  Alltoallv(sent.data(), sent_counts.data(), sent_places.data(), MPI_INT, triples.data(), counts.data(),
            places.data(), MPI_INT, comm);
  for (size_t at = 0; at < triples.size(); at += 3) {
    (triples[at] ? graph.destinations : graph.sources).push_back(triples[at + 1]);
    if (graph.weighted)
      (triples[at] ? graph.destination_weights : graph.source_weights).push_back(triples[at + 2]);
  }
  *made = with_topology(parent, *parent.local, std::move(graph));
}

void api::Dist_graph_neighbors_count(MPI_Comm comm, int* in, int* out, int* weighted) {
  const Topology& graph = topology_of(comm, MPI_DIST_GRAPH);
  *in = static_cast<int>(graph.sources.size());
  *out = static_cast<int>(graph.destinations.size());
  *weighted = graph.weighted;
}

void api::Dist_graph_neighbors(MPI_Comm comm, int in_room, int sources[], int source_weights[], int out_room,
                               int destinations[], int destination_weights[]) {
  const Topology& graph = topology_of(comm, MPI_DIST_GRAPH);
  give_list(graph.sources, in_room, sources);
  give_list(graph.destinations, out_room, destinations);
  if (source_weights != MPI_UNWEIGHTED) give_list(graph.source_weights, in_room, source_weights);
  if (destination_weights != MPI_UNWEIGHTED)
    give_list(graph.destination_weights, out_room, destination_weights);
}

}  // namespace hkc::mpi
