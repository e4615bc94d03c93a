# Signs with a CA that you keep in a Secret (tls.crt, tls.key) in cert-manager's namespace.
# Values: tls.certManager.issuerRef: {kind: ClusterIssuer, name: platform-ca}
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: platform-ca
spec:
  ca:
    secretName: platform-ca
