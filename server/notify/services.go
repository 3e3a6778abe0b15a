package notify

import (
	"strings"
)

type object = map[string]any

const linkLabel = "Open in rankwatch"

// encodeSlack uses plain_text blocks, in which Slack looks for no markup.
func encodeSlack(m message) any {
	var blocks []object
	for _, text := range []string{m.text, m.detail, m.output} {
		if text != "" {
			blocks = append(blocks, object{"type": "section", "text": object{"type": "plain_text", "text": text, "emoji": false}})
		}
	}
	blocks = append(blocks, object{"type": "section", "text": object{"type": "mrkdwn", "text": "<" + m.link + "|" + linkLabel + ">"}})
	// The top-level text is what a phone's notification shows.
	return object{"text": strings.ReplaceAll(m.text, "&", "&amp;"), "mrkdwn": false, "blocks": blocks}
}

// encodeMattermost has only Markdown to work with, so users' text is escaped.
func encodeMattermost(m message) any {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "~", `\~`, "#", `\#`, "|", `\|`, "&", `\&`, "$", `\$`)
	parts := []string{escape.Replace(m.text)}
	if m.detail != "" {
		parts = append(parts, escape.Replace(m.detail))
	}
	if m.output != "" {
		parts = append(parts, "```\n"+m.output+"\n```") // defused text has no backtick
	}
	return object{"text": strings.Join(append(parts, "["+linkLabel+"]("+m.link+")"), "\n")}
}

// encodeTeams makes an Adaptive Card for a Workflows webhook. A TextRun, unlike
// a TextBlock, is not read as Markdown.
func encodeTeams(m message) any {
	var body []object
	add := func(text, font string) {
		for line := range strings.Lines(text) {
			run := object{"type": "TextRun", "text": strings.TrimSuffix(line, "\n"), "fontType": font}
			body = append(body, object{"type": "RichTextBlock", "inlines": []object{run}})
		}
	}
	add(m.text, "Default")
	add(m.detail, "Default")
	add(m.output, "Monospace")
	card := object{
		"type": "AdaptiveCard", "version": "1.2", "body": body,
		"actions": []object{{"type": "Action.OpenUrl", "title": linkLabel, "url": m.link}},
	}
	return object{"type": "message", "attachments": []object{{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}}}
}

func encodeWebhook(m message) any {
	body := object{"type": m.kind, "text": m.text, "url": m.link}
	if m.events != nil {
		body["events"] = m.events
	}
	if m.detail != "" {
		body["detail"] = m.detail
	}
	if m.output != "" {
		body["output"] = m.output
	}
	return body
}
