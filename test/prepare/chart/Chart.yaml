apiVersion: v2
name: toynet
version: 1.0.0
