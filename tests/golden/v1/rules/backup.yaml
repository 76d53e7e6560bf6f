format: 1
kind: Backup
plural: backups
mode: sideBySide
versions:
  - apiVersion: storage.golden.example.com/v1
  - apiVersion: storage.golden.example.com/v2
