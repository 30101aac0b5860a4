package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

func (c *Client) newRequest(verb string, resource Resource, namespace string) *rest.Request {
	root := "/apis/" + resource.Group
	if resource.Group == "" {
		root = "/api"
	}
	return c.rest.Verb(verb).
		AbsPath(root, resource.Version).
		NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").
		Resource(resource.Plural).
		SetHeader("Accept", "application/json")
}

func sendRequest(ctx context.Context, request *rest.Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return Response{}, err
	}
	var answer Response
	for _, warning := range result.Warnings() {
		answer.Warnings = append(answer.Warnings, warning.Text)
	}
	answer.JSON, _ = result.Raw()
	return answer, nil
}

// Response is the server's reply to a request that it accepted.
type Response struct {
	JSON     []byte
	Warnings []string
}

// Get reads one object. It returns nil if there is none.
func (c *Client) Get(ctx context.Context, resource Resource, id object.ID) ([]byte, error) {
	answer, err := sendRequest(ctx, c.newRequest(http.MethodGet, resource, id.Namespace).Name(id.Name))
	if isAbsent(err, id) {
		return nil, nil
	}
	return answer.JSON, err
}

// ApplyOptions tune one apply.
type ApplyOptions struct {
	Force, DryRun bool
}

// Apply makes a server-side apply that holds only if the object is still as
// seen. The zero Live stands for an object that is absent.
func (c *Client) Apply(ctx context.Context, resource Resource, id object.ID, body map[string]any, seen object.Live, options ApplyOptions) (Response, error) {
	metadata, _ := body["metadata"].(map[string]any)
	// No object has version 1, and a stale version still creates, but a UID never does.
	metadata["resourceVersion"] = "1"
	if seen.UID != "" {
		metadata["resourceVersion"], metadata["uid"] = seen.ResourceVersion, seen.UID
	}
	data := object.Encode(body)
	delete(metadata, "resourceVersion")
	delete(metadata, "uid")

	request := c.newRequest(http.MethodPatch, resource, id.Namespace).Name(id.Name).
		SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).
		Param("fieldManager", c.agent).
		Param("force", strconv.FormatBool(options.Force)).
		// An apply refuses unknown fields anyway; this spares the server a second parse.
		Param("fieldValidation", metav1.FieldValidationIgnore).
		Body(data)
	if options.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return sendRequest(ctx, request)
}

// CheckCreate returns nil if the server would create an object, were its name free.
func (c *Client) CheckCreate(ctx context.Context, resource Resource, id object.ID, body map[string]any) error {
	// The name is looked at last, after validation and admission.
	_, err := sendRequest(ctx, c.newRequest(http.MethodPost, resource, id.Namespace).SetHeader("Content-Type", "application/json").
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", c.agent).Body(object.Encode(body)))
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// SetManagedFields replaces who owns what, if the object is still as seen.
func (c *Client) SetManagedFields(ctx context.Context, resource Resource, seen object.Live, entries []any) ([]byte, error) {
	return c.patchMetadata(ctx, resource, seen, map[string]any{"managedFields": entries})
}

// ReplaceFields gives fields the values that they have in body, if the object is still as seen.
func (c *Client) ReplaceFields(ctx context.Context, resource Resource, seen object.Live, paths []field.Path, body map[string]any) ([]byte, error) {
	live, err := object.Decode(seen.JSON)
	if err != nil {
		return nil, err
	}
	patch := []map[string]any{{"op": "replace", "path": "/metadata/resourceVersion", "value": seen.ResourceVersion}}
	for _, path := range paths {
		value, _ := field.Get(body, path)
		patch = append(patch, map[string]any{"op": "replace", "path": field.BuildJSONPointer(live, path), "value": value})
	}
	return c.patch(ctx, resource, seen, types.JSONPatchType, patch)
}

// Release takes the agent's labels off, if the object is still as seen. addsKeepMark
// is for a mark that only Git had, and that must go on holding the deletion of the object's owner or namespace.
func (c *Client) Release(ctx context.Context, resource Resource, seen object.Live, addsKeepMark bool) error {
	metadata := map[string]any{"labels": map[string]any{object.AgentLabel: nil, object.SyncLabel: nil}}
	if addsKeepMark {
		metadata["annotations"] = map[string]any{object.PruneAnnotation: "false"}
	}
	_, err := c.patchMetadata(ctx, resource, seen, metadata)
	return err
}

func (c *Client) patchMetadata(ctx context.Context, resource Resource, seen object.Live, metadata map[string]any) ([]byte, error) {
	metadata["resourceVersion"] = seen.ResourceVersion
	return c.patch(ctx, resource, seen, types.MergePatchType, map[string]any{"metadata": metadata})
}

func (c *Client) patch(ctx context.Context, resource Resource, seen object.Live, sort types.PatchType, patch any) ([]byte, error) {
	answer, err := sendRequest(ctx, c.newRequest(http.MethodPatch, resource, seen.ID.Namespace).Name(seen.ID.Name).
		SetHeader("Content-Type", string(sort)).
		Param("fieldManager", c.agent).
		Body(object.Encode(patch)))
	return answer.JSON, err
}

// Delete deletes an object and what it owns, if it is still as seen. It
// reports whether the object is gone already, or lingers for its finalizers.
func (c *Client) Delete(ctx context.Context, resource Resource, seen object.Live) (gone bool, err error) {
	answer, err := sendRequest(ctx, c.newRequest(http.MethodDelete, resource, seen.ID.Namespace).Name(seen.ID.Name).
		SetHeader("Content-Type", "application/json").
		Body(object.Encode(metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &seen.UID, ResourceVersion: &seen.ResourceVersion},
			// The default for a Job would leave its Pods behind.
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})))
	if err != nil {
		if isAbsent(err, seen.ID) {
			return true, nil
		}
		return false, err
	}
	meta, err := object.DecodeMetadata(answer.JSON)
	return meta.DeletionTimestamp == nil, err
}

// Query narrows a list or a watch.
type Query struct {
	Namespace      string
	Labels, Fields string
	MetadataOnly   bool
}

func (c *Client) newCollectionRequest(resource Resource, query Query, metadataKind string) *rest.Request {
	request := c.newRequest(http.MethodGet, resource, query.Namespace)
	for name, value := range map[string]string{"labelSelector": query.Labels, "fieldSelector": query.Fields} {
		if value != "" {
			request.Param(name, value)
		}
	}
	if query.MetadataOnly {
		request.SetHeader("Accept", "application/json;as="+metadataKind+";g=meta.k8s.io;v=v1,application/json")
	}
	return request
}

// List reads objects page by page, until visit returns false. It returns the
// resourceVersion of the list.
func (c *Client) List(ctx context.Context, resource Resource, query Query, visit func([]byte) bool) (string, error) {
	const pageSize = "1000"
	var page struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	for {
		request := c.newCollectionRequest(resource, query, "PartialObjectMetadataList").Param("limit", pageSize)
		if page.Metadata.Continue != "" {
			request.Param("continue", page.Metadata.Continue)
		}
		answer, err := sendRequest(ctx, request)
		if err == nil {
			page.Metadata, page.Items = metav1.ListMeta{}, nil
			err = json.Unmarshal(answer.JSON, &page)
		}
		if err != nil {
			return "", fmt.Errorf("list %s: %w", resource.Plural, err)
		}
		for _, item := range page.Items {
			if !visit(item) {
				return page.Metadata.ResourceVersion, nil
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
	}
}

// IsKindDefined reports whether a CRD defines a kind. Discovery alone cannot show
// that a kind is gone, as it lags behind a server's start.
func (c *Client) IsKindDefined(ctx context.Context, kind schema.GroupKind) (bool, error) {
	var names []string
	_, err := c.List(ctx, CRDs, Query{MetadataOnly: true}, func(item []byte) bool {
		meta, _ := object.DecodeMetadata(item)
		if _, group, _ := strings.Cut(meta.Name, "."); group == kind.Group {
			names = append(names, meta.Name)
		}
		return true
	})
	if err != nil {
		return false, err
	}
	for _, name := range names {
		data, err := c.Get(ctx, CRDs, object.ID{Name: name})
		if err != nil {
			return false, err
		}
		if crd, err := object.Decode(data); err == nil && object.ReadDefinition(crd).Kind == kind {
			return true, nil
		}
	}
	return false, nil
}
