package render

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/utils"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/internal/object"
)

// entryText returns the text of an entry that is either in the kustomization or in a file beside it.
func (b *build) entryText(dir, file, inline string) (*text, bool) {
	if file == "" {
		t, err := parseText("", []byte(inline))
		return t, err == nil
	}
	return b.peekText(pathOf(dir, file))
}

func fileOrInline(entry string) (file, inline string) {
	if strings.Contains(entry, ":") {
		return "", entry
	}
	return entry, ""
}

// transformerItem knows those of kustomize's own transformers that treat each object by itself, and its patches.
func (b *build) transformerItem(dir, entry string) (item, bool) {
	file, inline := fileOrInline(entry)
	t, readable := b.entryText(dir, file, inline)
	if !readable {
		return item{}, false
	}
	manifests, err := t.manifests("")
	steps, known := make([]item, len(manifests)), err == nil
	for i := 0; i < len(manifests) && known; i++ {
		var patch types.Patch
		switch n := manifests[i].node; scalar(n, "apiVersion") + " " + scalar(n, "kind") {
		case "builtin LabelTransformer", "builtin AnnotationsTransformer", "builtin ImageTagTransformer":
			steps[i].Part = common
		case "builtin NamespaceTransformer", "builtin PrefixTransformer", "builtin SuffixTransformer", "builtin PrefixSuffixTransformer":
			steps[i] = item{Part: follows, Renames: true}
		case "builtin PatchTransformer":
			source, _ := kyaml.String(n)
			if known = yaml.Unmarshal([]byte(source), &patch) == nil; known {
				steps[i], known = b.patchItem(dir, patch, "", nil)
			}
		default:
			known = false
		}
	}
	whole, seen := combine("transformers", entry, steps)
	return whole, known && seen
}

// identityPath matches as kustomize's patches do, which pass over whatever comes before the first slash.
var identityPath = regexp.MustCompile(`^[^/]*/(metadata(/name|/namespace)?|kind|apiVersion)$`)

func (b *build) patchItem(dir string, patch types.Patch, list string, value json.RawMessage) (item, bool) {
	t, readable := b.entryText(dir, patch.Path, patch.Patch)
	if !readable {
		return item{}, false
	}
	it := newItem(list, value, common)
	it.Deletes = slices.ContainsFunc(t.chunks, mayDelete)
	it.Renames = *cmp.Or(patch.Options, &types.PatchArgs{}) != (types.PatchArgs{}) || slices.ContainsFunc(t.chunks, reachesIdentity)
	if it.Deletes || it.Renames {
		it.Part, it.Needs = follows, []link{everything}
	}
	switch target := patch.Target; {
	case target == nil:
		manifests, _ := t.manifests("")
		it.Part, it.Needs = amends, nil
		for _, m := range manifests {
			it.Needs = append(it.Needs, listPatchTargets(m.node)...)
		}
		return it, len(manifests) > 0
	case target.Name != "" && regexp.QuoteMeta(target.Name) == target.Name:
		it.Needs = []link{newLink(aName, target.Name)}
	}
	return it, true
}

// listPatchTargets returns the links to what a patch with no target is for. Its kind may or may not have namespaces.
func listPatchTargets(patch *kyaml.Node) []link {
	metadata, kind := child(patch, "metadata"), schema.FromAPIVersionAndKind(scalar(patch, "apiVersion"), scalar(patch, "kind"))
	return slices.Concat(
		listIdentityLinks(kind.Group, kind.Kind, cmp.Or(scalar(metadata, "namespace"), resid.DefaultNamespace), scalar(metadata, "name")),
		listIdentityLinks(kind.Group, kind.Kind, resid.TotallyNotANamespace, scalar(metadata, "name")),
	)
}

// mayDelete takes a merge patch. To erase the annotations counts too, as kustomize keeps an object's earlier names there.
func mayDelete(c chunk) bool {
	metadata := child(c.root, "metadata")
	if annotations := child(metadata, "annotations"); annotations != nil && (annotations.Kind != kyaml.MappingNode ||
		slices.ContainsFunc(annotations.Content, func(n *kyaml.Node) bool { return strings.HasPrefix(n.Value, internalPrefix) }) || child(annotations, "$patch") != nil) {
		return true
	}
	return cmp.Or(child(c.root, "items"), child(c.root, "$patch"), child(metadata, "$patch")) != nil
}

// reachesIdentity takes a JSON patch, in which the empty path is the whole object.
func reachesIdentity(c chunk) bool {
	return c.root != nil && c.root.Kind == kyaml.SequenceNode && slices.ContainsFunc(c.root.Content, func(step *kyaml.Node) bool {
		to, from := scalar(follow(step), "path"), scalar(follow(step), "from")
		return to == "" || identityPath.MatchString(to) || identityPath.MatchString(from) && scalar(follow(step), "op") != "copy"
	})
}

func (b *build) replacementItem(dir string, field types.ReplacementField) (item, bool) {
	t, readable := b.entryText(dir, field.Path, string(object.Encode(field.Replacement)))
	all := make([]types.Replacement, 1)
	// A file holds one or a list.
	if !readable || yaml.Unmarshal([]byte(t.String()), &all[0]) != nil && yaml.Unmarshal([]byte(t.String()), &all) != nil {
		return item{}, false
	}
	var sources []string
	renames := false
	for _, replacement := range all {
		renames = renames || slices.ContainsFunc(replacement.Targets, mayRename)
		if replacement.Source != nil {
			sources = append(sources, replacement.Source.Name)
		}
	}
	it := newItem("replacements", object.Encode(field), spreads, sources...)
	if it.Renames = renames; sources == nil && renames {
		it.Part, it.Needs = follows, []link{everything}
	} else if sources == nil {
		it.Part = common
	}
	return it, !slices.Contains(sources, "")
}

// mayRename reports whether a replacement can reach an object's identity, or kustomize's record of its earlier ones. With no path, it goes to the name.
func mayRename(target *types.TargetSelector) bool {
	return target == nil || len(target.FieldPaths) == 0 || slices.ContainsFunc(target.FieldPaths, func(field string) bool {
		steps := append(utils.SmarterPathSplitter(field, "."), "", "")
		if steps[0] == "metadata" {
			return steps[1] != "labels" && (steps[1] != "annotations" || strings.Trim(steps[2], "* ") == "" || strings.Contains(strings.Join(steps, "."), internalPrefix))
		}
		return slices.Contains([]string{"", "*", "metadata", "kind", "apiVersion"}, strings.TrimSpace(steps[0]))
	})
}
