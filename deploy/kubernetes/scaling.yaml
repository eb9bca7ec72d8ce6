# KEDA runs one worker for every `lagThreshold` records that wait, and at most one a partition.
# Never fewer than one: a worker takes seconds to load, and a hit should take milliseconds.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: explain}
spec:
  scaleTargetRef: {name: explain}
  minReplicaCount: 1
  maxReplicaCount: 12
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: POEMFLOW_KAFKA
        topic: poemflow.images
        consumerGroup: poemflow-explain
        lagThreshold: "2000"
        offsetResetPolicy: earliest
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: abele}
spec:
  scaleTargetRef: {name: abele}
  minReplicaCount: 1
  maxReplicaCount: 12
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: POEMFLOW_KAFKA
        topic: poemflow.abele
        consumerGroup: poemflow-abele
        lagThreshold: "200"
        offsetResetPolicy: earliest
