package drift

import (
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
)

// ExclusiveField is a live field that the server refuses beside one that Git declares.
// A forced apply leaves it in place, and would be refused for ever.
type ExclusiveField struct {
	Path field.Path
	// ConflictsWith is Git's field.
	ConflictsWith field.Path
}

var handlers = []string{"exec", "httpGet", "tcpSocket", "grpc", "sleep"}

// unions lists, by the name of their parent, fields of which one may be set.
var unions = map[string][]string{
	"env":            {"value", "valueFrom"},
	"valueFrom":      {"fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"},
	"livenessProbe":  handlers,
	"readinessProbe": handlers,
	"startupProbe":   handlers,
	"postStart":      handlers,
	"preStop":        handlers,
	"volumeMounts":   {"subPath", "subPathExpr"},
	"clientConfig":   {"url", "service"},
	"defaultBackend": {"service", "resource"},
	"port":           {"name", "number"},
	"spec":           {"minAvailable", "maxUnavailable"},
}

// tagged lists, by the name of their parent, fields that need one value of "type".
var tagged = map[string]struct{ name, needs string }{
	"strategy":        {"rollingUpdate", "RollingUpdate"},
	"updateStrategy":  {"rollingUpdate", "RollingUpdate"},
	"seccompProfile":  {"localhostProfile", "Localhost"},
	"appArmorProfile": {"localhostProfile", "Localhost"},
}

func (t *Tree) findExclusiveFields(n *node) []ExclusiveField {
	if t.sides.ID.IsCustomResource() || !n.git.ok || !n.live.ok {
		return nil
	}
	if n.step.Name == "ports" {
		return t.findExclusivePorts(n)
	}
	parent := n.step.Name
	if n.step.IsItem() {
		parent = n.parent.step.Name
	}
	git, _ := n.git.v.(map[string]any)
	live, _ := n.live.v.(map[string]any)
	exclusive := func(name string) bool {
		return slices.Contains(unions[parent], name) || parent == "volumes" && name != "name"
	}

	var rivals []ExclusiveField
	rival := func(name, of string) {
		rivals = append(rivals, ExclusiveField{Path: t.getPath(n).Child(field.Step{Name: name}), ConflictsWith: t.getPath(n).Child(field.Step{Name: of})})
	}
	for declared := range git {
		if !exclusive(declared) || live[declared] != nil {
			continue
		}
		for name := range live {
			if exclusive(name) && git[name] == nil {
				rival(name, declared)
			}
		}
	}
	if tag, ok := tagged[parent]; ok && git["type"] != nil && git["type"] != tag.needs && live[tag.name] != nil && git[tag.name] == nil {
		rival(tag.name, "type")
	}
	return rivals
}

// findExclusivePorts finds a port whose number was edited. The number is the list's
// key, so Git's port would come back beside it, under the same name.
func (t *Tree) findExclusivePorts(list *node) []ExclusiveField {
	name := func(side value) string {
		port, _ := side.v.(map[string]any)
		text, _ := port["name"].(string)
		return text
	}
	var rivals []ExclusiveField
	for _, declared := range list.children {
		if !declared.git.ok || declared.live.ok {
			continue
		}
		// A Service may have one port with no name; a container, many.
		inService := list.parent.step.Name == "spec"
		for _, other := range list.children {
			if other.live.ok && !other.git.ok && name(other.live) == name(declared.git) && (inService || name(other.live) != "") {
				rivals = append(rivals, ExclusiveField{Path: t.getPath(other), ConflictsWith: t.getPath(declared)})
			}
		}
	}
	return rivals
}

// ListUndeclaredSiblings returns the undeclared live fields that stand right beside one
// that is being restored. Where no table can know, as in a custom resource,
// one of them may have taken its place.
func (t *Tree) ListUndeclaredSiblings(restored field.Path) []field.Path {
	var paths []field.Path
	if n := t.find(restored); !n.step.IsItem() && !n.parent.isMetadataMap() {
		for _, sibling := range n.parent.children {
			if _, authored := t.findLastManagerWithin(sibling); authored && !sibling.git.ok && sibling.live.ok && !sibling.isExempt() {
				paths = append(paths, t.getPath(sibling))
			}
		}
	}
	return paths
}

// userMaps are the maps whose keys are independent of each other.
var userMaps = []string{"metadata", "labels", "annotations", "matchLabels", "nodeSelector", "resources", "limits", "requests", "hard"}

// ListLeftoverFields returns the structs that Git has dropped and in which others have
// set something. What is left of a probe, for one, is not a valid probe.
func (t *Tree) ListLeftoverFields() []field.Path {
	var paths []field.Path
	t.eachField(t.root, func(n *node) {
		if n.git.ok || !n.live.ok || !n.parent.git.ok || n.step.IsItem() || slices.Contains(userMaps, n.step.Name) {
			return
		}
		if _, authored := t.findLastManagerWithin(n); authored && n.containsMatch(func(below *node) bool { return below.baseline != "" }) {
			paths = append(paths, t.getPath(n))
		}
	})
	return paths
}
