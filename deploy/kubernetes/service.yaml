# The dashboard, /metrics and the HTTP endpoints, for the whole pool.
apiVersion: v1
kind: Service
metadata: {name: monitor}
spec:
  selector: {app.kubernetes.io/name: poemflow, app.kubernetes.io/component: monitor}
  ports:
    - {name: http, port: 8080, targetPort: http}
