package e2e

import (
	"fmt"
	"maps"
	"strings"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

type files = sandbox.Files

const gone = sandbox.Deleted

// manifest takes the rest of the metadata, and the other top-level fields, as YAML in flow style.
func manifest(apiVersion, kind, name, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, %s}, %s}\n", apiVersion, kind, name, metadata, rest)
}

func documents(manifests ...string) string { return strings.Join(manifests, "---\n") }

func configMap(name, data string) string {
	return manifest("v1", "ConfigMap", name, "", "data: {"+data+"}")
}

func secret(name, stringData string) string {
	return manifest("v1", "Secret", name, "", "stringData: {"+stringData+"}")
}

func namespace(name string) string { return manifest("v1", "Namespace", name, "", "") }

func claim(name, metadata string) string {
	return manifest("v1", "PersistentVolumeClaim", name, metadata, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
}

// deployment is called web. It takes the rest of its one container, app, and more of its spec.
func deployment(container, spec string) string {
	return manifest("apps/v1", "Deployment", "web", "", fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, %s}]}}, %s}", container, spec))
}

const (
	app   = "spec.template.spec.containers[name=app]"
	image = app + ".image"
)

func web(tag string) files {
	return files{"app/web.yaml": deployment("image: 'web:"+tag+"'", "replicas: 2")}
}

func gadget(name, spec string) string {
	return manifest("$NS.example.com/v1", "Gadget", name, "", "spec: {"+spec+"}")
}

func crd(kind, scope string, versions ...string) string {
	const schema = `{type: object, properties: {status: {type: object, x-kubernetes-preserve-unknown-fields: true}, spec: {type: object,
	  oneOf: [{not: {required: [git]}}, {required: [git], not: {required: [bucket]}}],
	  properties: {size: {type: integer}, colour: {type: string}, git: {type: string}, bucket: {type: string},
	    routes: {type: array, items: {type: object, properties: {name: {type: string}, weight: {type: integer, default: 1}}}},
	    options: {type: object, properties: {mode: {type: string, default: slow}}},
	    config: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}`
	for i, name := range versions {
		versions[i] = fmt.Sprintf("{name: %s, served: true, storage: %t, subresources: {status: {}}, schema: {openAPIV3Schema: %s}}",
			name, i == 0, strings.Join(strings.Fields(schema), " "))
	}
	plural := strings.ToLower(kind) + "s"
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+".$NS.example.com", "", fmt.Sprintf(
		"spec: {group: $NS.example.com, scope: %s, names: {kind: %s, plural: %s}, versions: [%s]}", scope, kind, plural, strings.Join(versions, ", ")))
}

var gadgetCRD = crd("Gadget", "Namespaced", "v1")

// router is an App Mesh VirtualRouter. It takes its routes.
func router(metadata string, routes ...string) string {
	spec := "listeners: [{portMapping: {port: 8080, protocol: http}}]"
	if len(routes) > 0 {
		spec += ", routes: [" + strings.Join(routes, ", ") + "]"
	}
	return manifest("appmesh.k8s.aws/v1beta2", "VirtualRouter", "shop", metadata, "spec: {"+spec+"}")
}

func route(name string, timeout int) string {
	return fmt.Sprintf(`{name: %s, httpRoute: {match: {prefix: /}, action: {weightedTargets: [{virtualNodeRef: {name: %[1]s}, weight: 1}]}, `+
		`retryPolicy: {maxRetries: 2, httpRetryEvents: [server-error], perRetryTimeout: {unit: ms, value: %d}}}}`, name, timeout)
}

// numbered returns ConfigMaps called prefix-0 and up, each in its own file.
func numbered(dir, prefix string, count int) files {
	all := files{}
	for i := range count {
		all[fmt.Sprintf("%s/%s-%d.yaml", dir, prefix, i)] = configMap(fmt.Sprintf("%s-%d", prefix, i), "k: v")
	}
	return all
}

func merged(sets ...files) files {
	all := files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func removed(set files) files {
	all := files{}
	for name := range set {
		all[name] = gone
	}
	return all
}
