package render

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/filetree/treetest"
)

// grower makes repositories whose apps share few names and namespaces, so that they often bear on each other.
type grower struct {
	*rand.Rand
	files treetest.Files
	names int
}

func (g grower) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g grower) name() string                  { return fmt.Sprint("n", g.IntN(g.names)) }
func (g grower) namespace() string             { return g.pick("default", "one", "two", "three") }

func (g grower) image() string { return g.pick("", "example.com/") + g.pick("web", "db", "job") }

// several returns a list that is often long enough to be narrowed.
func (g grower) several(entry func() string) (entries string) {
	for range directoryThreshold - 1 + g.IntN(4) {
		entries += entry() + ", "
	}
	return entries
}

// hiding is the inside of a patch that renames or deletes.
func (g grower) hiding() string {
	return "target: {" + g.pick("name: "+g.name(), "name: "+g.name()+", labelSelector: marked", "labelSelector: marked, kind: "+g.pick("ConfigMap", "Service")) + "}, " + g.pick(
		"patch: '{$patch: delete, kind: Any, metadata: {name: any}}'",
		"patch: '- {op: replace, path: /metadata/name, value: "+g.name()+"}'",
		"patch: '- {op: add, path: /metadata/namespace, value: "+g.namespace()+"}'",
		"patch: '{kind: Any, metadata: {name: "+g.name()+"}}', options: {allowNameChange: true}")
}

// plugin returns the path of a transformer's configuration.
func (g grower) plugin() string {
	file := fmt.Sprint("lib/", len(g.files), ".yaml")
	g.files[file] = fmt.Sprintf("{apiVersion: builtin, metadata: {name: t%d, namespace: %s}, %s}", len(g.files), g.namespace(), g.pick(
		"kind: LabelTransformer, labels: {marked: plugin}, fieldSpecs: [{kind: Service, path: metadata/labels, create: true}]", "kind: NamespaceTransformer, unsetOnly: true",
		"kind: PrefixSuffixTransformer, prefix: a-, fieldSpecs: [{kind: ConfigMap, path: metadata/name}]", "kind: PatchTransformer, "+g.hiding()))
	return "../../" + file + ", "
}

func (g grower) maybe(oneIn int, text string) string {
	if g.IntN(oneIn) == 0 {
		return text
	}
	return ""
}

func (g grower) object(name string) string {
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1, "
	subject := fmt.Sprintf("subjects: [{kind: ServiceAccount, name: %s, %s}]", g.pick(name, g.name()), g.maybe(2, "namespace: "+g.namespace()))
	return fmt.Sprintf("{metadata: {name: %s, %s%s}, %s}\n", name, g.maybe(3, "namespace: "+g.namespace()+", ")+g.maybe(4, "labels: {marked: a}, "),
		g.maybe(15, "annotations: {config.kubernetes.io/local-config: 'true'}"), g.pick(
			"apiVersion: v1, kind: ConfigMap", "apiVersion: v1, kind: ServiceAccount", "apiVersion: v1, kind: Service", rbac+"kind: ClusterRole",
			"apiVersion: example.com/v1, kind: Gadget, spec: {uses: "+g.name()+", owner: {name: "+g.name()+g.maybe(2, ", namespace: "+g.namespace())+"}}",
			rbac+"kind: "+g.pick("RoleBinding", "ClusterRoleBinding")+", roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+g.name()+"}, "+subject,
			"apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {tls: [{secretName: "+g.name()+"}], defaultBackend: {service: {name: "+g.name()+"}}}",
			"apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {serviceAccountName: "+g.name()+
				", containers: [{name: c, image: "+g.pick("web", g.image(), g.image()+":1")+", args: [$(V)], envFrom: [{configMapRef: {name: "+g.pick(name, g.name())+"}}]}]}}}",
		))
}

// transformers go into any kustomization, which lies two deep.
func (g grower) transformers(rarity int) string {
	patches := g.maybe(3, "{target: {kind: Deployment}, patch: '- {op: add, path: /spec/paused, value: true}'}, ") +
		g.maybe(4, "{target: {name: "+g.name()+"}, path: ../../lib/patch.yaml}, ") +
		g.maybe(8, "{target: {name: "+g.name()+"}, patch: '{$patch: delete, kind: Any, metadata: {name: any}}'}, ") +
		g.maybe(6, "{"+g.hiding()+"}, ") + g.maybe(6, g.several(func() string {
		return "{target: {name: " + g.pick("", "a-") + g.name() + "}, patch: '{kind: Any, metadata: {name: any, labels: {marked: " + g.name() + "}}}'}"
	})) + g.maybe(8, "{"+g.hiding()+"}")
	images := g.pick("{name: web, newTag: '2'}", g.several(func() string {
		return "{name: " + g.pick(g.image(), g.image(), "w.b") + ", " + g.pick("newName: "+g.image(), "newTag: "+g.name()) + "}"
	}))
	return g.maybe(rarity, "namespace: "+g.namespace()+"\n") + g.maybe(rarity+1, "namePrefix: "+g.pick("a-", "b-")+"\n") + g.maybe(3*rarity, "nameSuffix: -z\n") +
		g.maybe(3, "labels: [{pairs: {team: x}, includeSelectors: true}]\n") + g.maybe(3, "images: ["+images+"]\n") +
		g.maybe(8, "transformers: ["+g.plugin()+g.maybe(3, g.plugin())+"]\n") + g.maybe(8, "buildMetadata: [originAnnotations]\n") +
		g.maybe(8, "patchesJson6902: [{target: {name: "+g.name()+"}, patch: '- {op: add, path: "+g.pick("/old", "/metadata/name")+", value: "+g.name()+"}'}]\n") +
		g.maybe(5, "components: [../../lib/"+g.pick("labels", "labels", "adds", "drops", "adds, ../../lib/drops")+"]\n") +
		g.maybe(40, "configurations: [../../lib/"+g.pick("references", "narrow")+".yaml]\n") + "patches: [" + patches + "]\n"
}

// copies take a value from the object of a name, and put it into others: as a label, a reference, or data that is hashed.
func (g grower) copies(source string) string {
	replacement := fmt.Sprintf("{%s, targets: [{select: {%s, options: {create: true}}]}", g.pick("source: {name: "+source+"}", "source: {name: "+source+", fieldPath: kind}", "sourceValue: "+g.name()),
		g.pick("}, fieldPaths: [metadata.labels.copy]", "kind: Deployment}, fieldPaths: [spec.template.spec.serviceAccountName]", "kind: ConfigMap}, fieldPaths: [data.copy]",
			"kind: Gadget}, fieldPaths: [spec.uses]", "name: "+g.name()+"}, fieldPaths: [metadata."+g.pick("annotations.copy", "name")+"]"))
	dir := fmt.Sprint("lib/", len(g.files))
	g.files[dir+"/copy.yaml"] = g.pick(replacement, "["+replacement+"]")
	g.files[dir+"/kustomization.yaml"] = "kind: Component\nreplacements: [{path: copy.yaml}]\n" + g.maybe(3, "namePrefix: c-\n") + g.maybe(3, "secretGenerator: [{name: "+g.name()+"}]\n")
	return g.pick("replacements: ["+replacement+"]\n", "replacements: [{path: ../../"+dir+"/copy.yaml}]\n", "components: [../../"+dir+"]\n",
		"vars: [{name: V, objref: {apiVersion: v1, kind: ConfigMap, name: "+source+"}}]\n")
}

// app gives the names of its Deployments.
func (g grower) app(i int) (deployments []string) {
	var objects []string
	own := g.name()
	for range 1 + g.IntN(3) {
		name := g.pick(own, g.name(), g.name())
		if objects = append(objects, g.object(name)); strings.Contains(objects[len(objects)-1], "Deployment") {
			deployments = append(deployments, name)
		}
	}
	g.files[fmt.Sprintf("apps/%d/all.yaml", i)] = strings.Join(objects, "---\n")
	g.files[fmt.Sprintf("apps/%d/kustomization.yaml", i)] = "resources: [all.yaml]\n" + g.transformers(2) +
		g.maybe(3, fmt.Sprintf("%sGenerator: [{name: %s, literals: [K=%d]}]\n", g.pick("configMap", "secret"), g.pick(own, g.name()), g.IntN(2)))
	return deployments
}

func grow(seed uint64) grower {
	g := grower{Rand: rand.New(rand.NewPCG(seed, 0)), files: treetest.Files{
		"lib/patch.yaml":                "{apiVersion: v1, kind: Any, metadata: {name: any, labels: {patched: 'yes'}}}",
		"lib/labels/kustomization.yaml": "{kind: Component, commonAnnotations: {by: component}}",
		"lib/adds/kustomization.yaml":   "{kind: Component, secretGenerator: [{name: added, literals: [K=v]}]}",
		"lib/references.yaml":           "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: Gadget, path: spec/uses}]}, {kind: ServiceAccount, fieldSpecs: [{kind: Gadget, path: spec/owner}]}]",
		"lib/narrow.yaml":               "commonAnnotations: [{kind: Gadget, path: metadata/annotations, create: true}]",
	}}
	g.names = 5 + g.IntN(70)
	g.files["lib/drops/kustomization.yaml"] = "{kind: Component, patches: [{" + g.pick(g.hiding(), "target: {name: "+g.pick("settings", "added", "c-"+g.name(), g.name())+
		"}, patch: '{$patch: delete, kind: Any, metadata: {name: any}}'") + "}]}"
	var entries, deployments []string
	for i := range directoryThreshold + g.IntN(3) {
		entries, deployments = append(entries, fmt.Sprint("../../apps/", i)), append(deployments, g.app(i)...)
	}
	g.files["lists/all/loose.yaml"] = g.object(g.name())
	g.files["lists/all/settings.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, " + g.maybe(2, "annotations: {config.kubernetes.io/local-config: 'true'}") + "}}"
	entries = slices.Insert(entries, g.IntN(len(entries)), "settings.yaml")
	top := func() string {
		text := g.transformers(5)
		if !strings.Contains(text, "components") {
			text += g.maybe(3, g.copies(g.pick("settings", "settings", "settings", g.pick(append(deployments, g.name())...))))
		}
		if len(deployments) > 0 {
			text = strings.Replace(text, "patches: [", "patches: ["+g.maybe(5, "{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: "+
				g.pick(deployments...)+"}, spec: {template: {spec: {serviceAccountName: "+g.name()+"}}}}'}, "), 1)
			text += g.maybe(10, "patchesStrategicMerge: ['{apiVersion: apps/v1, kind: Deployment, metadata: {name: "+g.pick(deployments...)+"}, "+g.pick("$patch: delete", "old: true")+"}']\n")
			text += g.maybe(6, "replicas: [{name: "+g.pick(deployments...)+", count: 7}]\n")
		}
		return text + g.maybe(4, "configMapGenerator: [{name: "+g.name()+", literals: [TOP=1], "+g.maybe(5, "behavior: merge")+"}]\n")
	}
	g.files["lists/all/kustomization.yaml"] = "resources: [" + g.maybe(2, "loose.yaml, ") + strings.Join(entries, ", ") + "]\n" + top()
	g.files["lists/again/kustomization.yaml"] = "{namePrefix: again-, resources: [../all]}"
	g.app(99)
	g.files["clusters/prod/kustomization.yaml"] = "resources: [" + g.maybe(2, "../../apps/99, ") + "../../lists/all" + g.maybe(15, ", ../../lists/again") + "]\n" + g.maybe(2, top())
	return g
}
