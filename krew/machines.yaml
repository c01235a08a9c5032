apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: machines
spec:
  version: {{.Version}}
  homepage: https://github.com/kubectl-machines/kubectl-machines
  shortDescription: Run Kubernetes on your own machines, safely
  description: |
    Builds and upgrades kubeadm clusters over SSH, installs Hetzner add-ons,
    migrates machine-controller objects, and binds kcp-style APIs.
    It shows a plan first, and a run that was stopped is finished by running
    it again.
  platforms:
{{- range .Archives}}
  - selector:
      matchLabels: {os: {{.OS}}, arch: {{.Arch}}}
    uri: {{$.URL}}/{{$.Version}}/{{.Name}}
    sha256: "{{.SHA256}}"
    bin: {{.Bin}}
{{- end}}
