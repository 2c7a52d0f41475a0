package io.schedd.spark;

import io.schedd.v1.Stage;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;

/** The stages of one query, pieced together from its Spark jobs. */
final class QueryDag {
  static final class Node {
    final String shape;
    final Stage stage;
    final Set<Node> parents;
    final StageTally tally;
    final Set<Integer> sparkJobs = new HashSet<>();

    Node(String shape, Stage stage, Set<Node> parents) {
      this.shape = shape;
      this.stage = stage;
      this.parents = parents;
      this.tally = new StageTally(stage.getTasks());
    }
  }

  private final List<Node> nodes = new ArrayList<>();
  private final Map<Integer, Node> byStageId = new HashMap<>();
  private final Map<Integer, Node> byHighestRdd = new HashMap<>();
  private final Map<String, Integer> occurrences = new HashMap<>();

  /** Broadcasts, subqueries and samples: they return to the driver, so no stage lists them. */
  private final Set<Node> unclaimedResults = new LinkedHashSet<>();

  /** Parents first. Nodes are only ever appended. */
  List<Node> nodes() {
    return nodes;
  }

  /** Null if the stage is not this query's. */
  Node find(int stageId) {
    return byStageId.get(stageId);
  }

  /** Takes a job's stages in order of id, which puts parents first and the job's own stage last. */
  void sparkJobStarted(int sparkJob, List<ListedStage> stages) {
    List<Node> results =
        unclaimedResults.stream().filter(n -> n.tally.isFinished()).collect(Collectors.toList());
    results.forEach(unclaimedResults::remove);
    // One job may shuffle an RDD in two ways, so only an earlier job's stage can be listed again.
    Map<Integer, Node> added = new HashMap<>();
    for (ListedStage listed : stages) {
      Node node = byStageId.get(listed.id);
      if (node == null && listed != stages.get(stages.size() - 1)) {
        node = byHighestRdd.get(listed.highestRdd);
      }
      if (node == null) {
        node = add(listed, results);
        added.put(listed.highestRdd, node);
      }
      byStageId.put(listed.id, node);
      node.sparkJobs.add(sparkJob);
    }
    byHighestRdd.putAll(added);
  }

  /** Spark never says that it skips a stage, but it has done so once a descendant starts. */
  void stageSubmitted(Node node, int attempt, int missingTasks) {
    node.tally.attemptStarted(attempt, missingTasks);
    Set<Node> seen = new HashSet<>(node.parents);
    for (Deque<Node> ancestors = new ArrayDeque<>(seen); !ancestors.isEmpty(); ) {
      Node ancestor = ancestors.pop();
      if (!ancestor.tally.isSubmitted()) {
        ancestor.tally.close();
      }
      ancestor.parents.stream().filter(seen::add).forEach(ancestors::push);
    }
  }

  void sparkJobEnded(int sparkJob) {
    for (Node node : nodes) {
      if (node.sparkJobs.remove(sparkJob) && node.sparkJobs.isEmpty()) {
        node.tally.close();
      }
    }
  }

  private Node add(ListedStage listed, List<Node> results) {
    List<Node> listedParents =
        listed.parents.stream()
            .map(byStageId::get)
            .filter(Objects::nonNull)
            .collect(Collectors.toList());
    String shape =
        Fingerprints.stageShape(
            listed.scopeNames,
            listedParents.stream().map(parent -> parent.shape).collect(Collectors.toList()));
    String signature = Fingerprints.signature(shape, !listedParents.isEmpty(), listed.tasks);
    Stage.Builder stage =
        Stage.newBuilder()
            .setId(String.valueOf(listed.id))
            .setTasks(listed.tasks)
            .setSignature(
                Fingerprints.numbered(signature, occurrences.merge(signature, 1, Integer::sum)));

    Set<Node> parents = new LinkedHashSet<>(listedParents);
    parents.addAll(results);
    parents.forEach(parent -> stage.addParents(parent.stage.getId()));
    Node node = new Node(shape, stage.build(), parents);
    nodes.add(node);
    if (!listed.writesShuffle) {
      unclaimedResults.add(node);
    }
    return node;
  }
}
