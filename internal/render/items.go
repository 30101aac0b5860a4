package render

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/trueup-dev/trueup/internal/object"
)

func newItem(list string, value json.RawMessage, p part, names ...string) item {
	it := item{List: list, Value: value, Part: p}
	for _, name := range names {
		it.Needs = append(it.Needs, newLink(aName, name))
	}
	return it
}

// splitKustomization takes the lists of a kustomization apart, all but its resources. What is left, the rest, treats each object by itself.
// It reports false if something needs all objects at once.
//
//nolint:staticcheck // Repositories still use the older keys.
func (b *build) splitKustomization(dir string, k types.Kustomization, depth int) (items []item, rest []byte, apart bool) {
	items, apart = namedItems(k), true
	add := func(it item, known bool) { items, apart = append(items, it), apart && known }
	origins := map[[2]string]types.HelmChart{}
	for _, chart := range k.HelmCharts {
		// Of two charts with one name and version, kustomize fetches only the first.
		other, seen := origins[[2]string{chart.Name, chart.Version}]
		origins[[2]string{chart.Name, chart.Version}] = chart
		add(newItem("helmCharts", object.Encode(chart), builds), !seen || other.Repo == chart.Repo && other.Devel == chart.Devel)
	}
	for _, entry := range k.Components {
		add(b.componentItem(dir, entry, depth))
	}
	for _, entry := range k.PatchesStrategicMerge {
		file, inline := fileOrInline(string(entry))
		add(b.patchItem(dir, types.Patch{Path: file, Patch: inline}, "patchesStrategicMerge", object.Encode(entry)))
	}
	for _, patch := range k.Patches {
		add(b.patchItem(dir, patch, "patches", object.Encode(patch)))
	}
	for _, patch := range k.PatchesJson6902 {
		add(b.patchItem(dir, patch, "patchesJson6902", object.Encode(patch)))
	}
	renamed := false
	for _, replacement := range k.Replacements {
		it, known := b.replacementItem(dir, replacement)
		// kustomize looks for no duplicates between two of them.
		it.Joins, it.Renames, renamed = renamed, it.Renames && !renamed, renamed || it.Renames
		add(it, known)
	}
	// kustomize runs the inline ones first.
	for _, wantsFile := range []bool{false, true} {
		for _, entry := range k.Transformers {
			if file, _ := fileOrInline(entry); (file != "") == wantsFile {
				add(b.transformerItem(dir, entry))
			}
		}
	}
	k.Resources, k.ConfigMapGenerator, k.SecretGenerator, k.Replicas, k.Vars, k.Configurations, k.Crds = nil, nil, nil, nil, nil, nil, nil
	k.HelmCharts, k.Patches, k.PatchesJson6902, k.PatchesStrategicMerge, k.Transformers, k.Replacements, k.Components = nil, nil, nil, nil, nil, nil, nil
	// Any other key rules it out, those of a later kustomize too.
	rest = object.Encode(types.Kustomization{
		TypeMeta: k.TypeMeta, MetaData: k.MetaData, Namespace: k.Namespace, NamePrefix: k.NamePrefix, NameSuffix: k.NameSuffix,
		CommonLabels: k.CommonLabels, Labels: k.Labels, CommonAnnotations: k.CommonAnnotations, Images: k.Images,
		GeneratorOptions: k.GeneratorOptions, SortOptions: k.SortOptions, HelmGlobals: k.HelmGlobals,
		// transformerAnnotations would tell of the steps that a piece adds.
		BuildMetadata: slices.DeleteFunc(slices.Clone(k.BuildMetadata), func(option string) bool { return option == types.TransformerAnnotations }),
	})
	return items, rest, apart && bytes.Equal(rest, object.Encode(k))
}

// namedItems returns those of which the kustomization itself says enough.
func namedItems(k types.Kustomization) (items []item) {
	generates := func(args types.GeneratorArgs) part {
		if behavior := types.NewGenerationBehavior(args.Behavior); behavior == types.BehaviorMerge || behavior == types.BehaviorReplace {
			return amends
		}
		return builds
	}
	for _, g := range k.ConfigMapGenerator {
		items = append(items, newItem("configMapGenerator", object.Encode(g), generates(g.GeneratorArgs), g.Name))
	}
	for _, g := range k.SecretGenerator {
		items = append(items, newItem("secretGenerator", object.Encode(g), generates(g.GeneratorArgs), g.Name))
	}
	for _, replica := range k.Replicas {
		items = append(items, newItem("replicas", object.Encode(replica), amends, replica.Name))
	}
	for _, v := range k.Vars { //nolint:staticcheck // Repositories still use it.
		items = append(items, newItem("vars", object.Encode(v), spreads, v.ObjRef.Name))
	}
	for _, file := range k.Configurations {
		items = append(items, newItem("configurations", object.Encode(file), spreads))
	}
	for _, file := range k.Crds {
		items = append(items, newItem("crds", object.Encode(file), spreads))
	}
	return items
}

func (b *build) componentItem(dir, entry string, depth int) (item, bool) {
	within := b.directoryAt(dir, entry)
	if within == "" || depth > deepestNode {
		return item{}, false
	}
	component, readable := b.peek(b.kustomizationIn(within))
	if !readable {
		return item{}, false
	}
	steps, _, apart := b.splitKustomization(within, component, depth+1)
	steps = append(steps, item{Part: common, Founds: component.Namespace+component.NamePrefix+component.NameSuffix != ""})
	if len(component.Resources) > 0 {
		steps = append(steps, item{Part: builds})
	}
	whole, seen := combine("components", entry, steps)
	return whole, apart && seen
}

// combine makes one item of steps that cannot be parted. It reports false if an object might then come and go unseen.
func combine(list, entry string, steps []item) (whole item, seen bool) {
	whole = newItem(list, object.Encode(entry), common)
	renames := 0
	for _, step := range steps {
		whole.Part, whole.Deletes, whole.Founds = max(whole.Part, step.Part), whole.Deletes || step.Deletes, whole.Founds || step.Founds || step.Part == builds
		if step.Renames {
			renames++
		}
		if step.Part >= builds {
			whole.Needs = append(whole.Needs, step.Needs...)
		}
	}
	if whole.Renames = renames > 0; whole.Part == follows {
		whole.Needs = []link{everything}
	} else if whole.Part > follows {
		whole.Part = spreads
	}
	hides := renames > 1 || whole.Renames && whole.Deletes || whole.Founds && (whole.Renames || whole.Deletes)
	return whole, !hides
}

// narrowed keeps the patches that name their targets out of the other pieces, if there are many. Each then costs its own piece a second build.
func narrowed(items []item) []item {
	var named []*item
	for i, it := range items {
		if it.Part == common && it.Needs != nil {
			named = append(named, &items[i])
		}
	}
	for i := 0; i < len(named) && len(named) >= stepThreshold; i++ {
		named[i].Part = follows
	}
	return items
}

// plainImage matches the names whose last part is no regular expression.
var plainImage = regexp.MustCompile(`^(?:[\w.:-]+/)*[\w-]+$`)

// takeImages does the same for the images of the top kustomization. They must be its last step, or the pieces would not show what they work on.
func takeImages(k *types.Kustomization) (items []item) {
	if len(k.Images) < stepThreshold || len(k.Replacements)+len(k.Transformers) > 0 {
		return nil
	}
	for _, image := range k.Images {
		it := newItem("images", object.Encode(image), common)
		if plainImage.MatchString(image.Name) {
			it.Part, it.Needs = follows, []link{imageLink(image.Name)}
		} else if image.NewName != "" || strings.Contains(image.NewTag+image.Digest+image.TagSuffix, "/") {
			// In every piece, it could hide an image from those before it.
			for i := range items {
				items[i].Part = common
			}
		}
		items = append(items, it)
	}
	k.Images = nil
	// Any entry at all makes kustomize refuse an image that is no text.
	return append(items, newItem("images", object.Encode(types.Image{Name: "trueup.invalid/none"}), common))
}
