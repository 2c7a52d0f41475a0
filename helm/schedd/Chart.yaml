apiVersion: v2
name: schedd
description: Orders batch pods by their job's DAG and remaining time, so that jobs finish sooner
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
