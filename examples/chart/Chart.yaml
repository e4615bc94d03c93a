apiVersion: v2
name: training
description: A JobSet to try `helm template … | traingate check -` on
version: 0.1.0
