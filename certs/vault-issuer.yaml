# Signs with Vault's PKI engine. The role must allow traingate.traingate.svc, EC keys and no common name.
# Values: tls.certManager.issuerRef: {kind: Issuer, name: vault}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: vault
  namespace: traingate
spec:
  vault:
    server: https://vault.example.com
    path: pki/sign/traingate
    auth:
      kubernetes:
        role: traingate
        mountPath: /v1/auth/kubernetes
        serviceAccountRef:
          name: vault-issuer
