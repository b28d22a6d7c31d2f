import { sendRequest } from "./api.js";
import { createElement, getElement } from "./dom.js";

export const formatTotals = ({ clips, speech_seconds }) =>
  `${clips} ${clips === 1 ? "clip" : "clips"}, ${speech_seconds.toFixed(0)} s of speech`;

// `runAction` wraps each Remove button's handler with the busy state and the error display.
export async function loadPeople(runAction) {
  const people = await sendRequest("GET", "people");
  getElement("people-empty").hidden = people.length > 0;
  getElement("names").replaceChildren(...people.map(({ name }) => createElement("option", { value: name })));
  getElement("people-list").replaceChildren(...people.map((person) => createRow(person, runAction)));
  return people;
}

function createRow(person, runAction) {
  const { name } = person;
  const removePerson = async () => {
    if (!confirm(`Erase ${name}? This cannot be undone.`)) return;
    await sendRequest("DELETE", `people/${encodeURIComponent(name)}`);
    await loadPeople(runAction);
    getElement("people-title").focus();
  };
  const summary = [createElement("strong", {}, name), createElement("p", {}, formatTotals(person))];
  const buttonProperties = { ariaLabel: `Remove ${name}`, onclick: () => runAction(removePerson) };
  const button = createElement("button", buttonProperties, "Remove");
  return createElement("li", {}, createElement("div", {}, ...summary), button);
}
